"""Which of a baseline's findings a run would have found again, so that their absence counts."""

from functools import cache

from okstra.contracts.coverage import Coverage
from okstra.contracts.inquiry import Baseline, Change, KnownFinding
from okstra.rules.diffs import read_lines
from okstra.rules.text import printable
from okstra.supervisor.attempt_files import read_answer
from okstra.workflows.examination import Examination


async def baseline_in_reach(exam: Examination, coverage: Coverage | None) -> set[str]:
    """Their fingerprints. A question looks at the whole project, and a review at its change."""
    baseline, change = exam.inquiry.baseline, exam.inquiry.change
    if baseline is None:
        return set()
    if change is None:
        return {known.fingerprint for known in baseline.findings}
    if coverage is None:
        return _removed_in_version_1(baseline, change)
    reach = await exam.steps.fact(
        "reach of the baseline", coverage, list[str], lambda: _of_review(exam, baseline, coverage)
    )
    return set(reach)


def _of_review(exam: Examination, baseline: Baseline, coverage: Coverage) -> list[str]:
    diff, code, change = exam.diff, exam.prepare_code(), exam.inquiry.change
    renamed = {diff.old_path(path): path for path in diff.entries}
    skipped = {file.path for file in [*coverage.excluded, *coverage.unexamined]}
    is_same_change = change and baseline.base_commit and baseline.base_commit == change.frozen.base

    @cache
    def texts_of(path: str) -> tuple[str, str]:
        """The file as it is now, and its changed lines."""
        changed = "".join(line.text for line in read_lines(diff.patch(path), "+-"))
        return _squeezed(printable(read_answer(code / path))), _squeezed(printable(changed))

    def is_in_reach(known: KnownFinding) -> bool:
        path = renamed.get(known.path or "", known.path)
        if path in skipped:
            return False
        if is_same_change and not coverage.unexamined:
            return True
        if not (path and known.code) or known.cites_deleted_code:
            return False
        whole, changed = texts_of(path)
        return known.code in changed or known.code not in whole

    return [known.fingerprint for known in baseline.findings if is_in_reach(known)]


def _removed_in_version_1(baseline: Baseline, change: Change) -> set[str]:
    """A replay of workflow version 1 must come to the same report, so this stays as it was."""
    removed = _squeezed("".join(line[1:] for line in change.diff.split("\n") if line[:1] == "-"))
    return {
        known.fingerprint
        for known in baseline.findings
        if known.path in change.lines and known.code and known.code in removed
    }


def _squeezed(text: str) -> str:
    return "".join(text.split())
