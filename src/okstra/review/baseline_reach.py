"""Works out which findings of a baseline this run could have found again."""

from collections import Counter
from functools import lru_cache

from okstra.contracts.coverage import Coverage
from okstra.contracts.workflow_spec import Baseline, Change, KnownFinding
from okstra.git.diffs import read_lines
from okstra.review.context import ReviewContext
from okstra.review.rules.baseline import Reach
from okstra.supervisor.attempt_files import read_answer
from okstra.util.text import printable, squeezed


async def reach_of(ctx: ReviewContext, coverage: Coverage | None) -> Reach:
    """Measure how much of the baseline the run looked at: all for a question, less for a review."""
    baseline, change = ctx.spec.baseline, ctx.spec.change
    if baseline is None:
        return Reach()
    if change is None:
        return Reach(fingerprints=[known.fingerprint for known in baseline.findings])
    if coverage is None:
        return Reach(fingerprints=_removed_in_version_1(baseline, change))
    return await ctx.kernel.step(
        "reach of the baseline",
        lambda: _ReviewReach(ctx, baseline, change, coverage).measure(),
        returns=Reach,
        inputs=coverage,
    )


class _ReviewReach:
    """Works out which findings of a baseline lie in the code that a review has examined."""

    def __init__(
        self, ctx: ReviewContext, baseline: Baseline, change: Change, coverage: Coverage
    ) -> None:
        self._baseline, self._diff, self._code = baseline, ctx.diff, ctx.prepare_code()
        self._renamed = {self._diff.old_path(path): path for path in self._diff.entries}
        self._skipped = {file.path for file in [*coverage.excluded, *coverage.unexamined]}
        is_same_change = (baseline.change, baseline.base_commit) == (
            change.label,
            change.frozen.base,
        )
        self._saw_the_same = is_same_change and not coverage.unexamined
        self._is_staged = change.label == "staged"
        self._has_kind = {member.is_analyser for member in ctx.spec.roster}
        self._counts = Counter((known.path, known.code) for known in baseline.findings)
        self._lines = lru_cache(maxsize=16)(self._read)

    def measure(self) -> Reach:
        reach = Reach()
        for known in sorted(self._baseline.findings, key=lambda known: known.path or ""):
            path = self._renamed.get(known.path or "", known.path or "")
            if copies := self._copies(known, path):
                reach.copies += [(path, line) for line in copies]
            elif path not in self._skipped and self._would_be_found(known, path):
                reach.fingerprints.append(known.fingerprint)
        return reach

    def _would_be_found(self, known: KnownFinding, path: str) -> bool:
        if self._is_staged and path not in self._diff.entries:
            return False  # It may be in work that is not staged.
        # Only an analyser finds a breach of a rule, and only an agent anything else.
        is_sought = (known.rule is not None) in self._has_kind
        if is_sought and self._saw_the_same:
            return True
        if not (path and known.code) or known.cites_deleted_code:
            return False
        kept, added, deleted = self._lines(path)
        if not any(known.code in line for line in [*kept, *added.values()]):
            return True
        return is_sought and any(known.code in line for line in [*added.values(), *deleted])

    def _copies(self, known: KnownFinding, path: str) -> list[int]:
        """The added lines that repeat its code, if untouched lines account for the old findings."""
        if self._baseline.change or not known.code or path not in self._diff.entries:
            return []
        kept, added, _ = self._lines(path)
        if kept.count(known.code) < self._counts[known.path, known.code]:
            return []
        return [number for number, line in added.items() if line == known.code]

    def _read(self, path: str) -> tuple[list[str], dict[int, str], list[str]]:
        """The file's untouched lines, its added ones by number, and its deleted ones."""
        changed = list(read_lines(self._diff.patch(path), "+-"))
        added = {line.new_number: _as_cited(line.text) for line in changed if line.sign == "+"}
        lines = enumerate(read_answer(self._code / path).split("\n"), 1)
        kept = [_as_cited(text) for number, text in lines if number not in added]
        return kept, added, [_as_cited(line.text) for line in changed if line.sign == "-"]


def _as_cited(line: str) -> str:
    return squeezed(printable(line.rstrip()))


def _removed_in_version_1(baseline: Baseline, change: Change) -> list[str]:
    """The reach in workflow version 1: the findings on deleted code. A replay needs this rule."""
    removed = squeezed("".join(line[1:] for line in change.diff.split("\n") if line[:1] == "-"))
    return [
        known.fingerprint
        for known in baseline.findings
        if known.path in change.lines and known.code and known.code in removed
    ]
