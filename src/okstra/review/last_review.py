"""Where `--since-last` starts from: this branch's last review, and the code that it examined."""

from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.coverage import SinceLast
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import FrozenTree
from okstra.git import revisions, upstream
from okstra.git.exclusions import EXCLUDED_FOR_THEIR_KIND
from okstra.git.stored_trees import StoredTrees
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs
from okstra.review.code_finder import FrozenCodeFinder
from okstra.review.earlier_findings import follow_findings, save_earlier
from okstra.review.rules.carrying import highest_number
from okstra.util.errors import BadInput


@dataclass(slots=True)
class LastReview:
    """The review that a review with `--since-last` goes on from."""

    layout: RunLayout
    report: Report
    min_workers: int = 0
    """What the new review asks for. A last review that had fewer has examined nothing."""
    notes: list[str] = field(default_factory=list)
    since: SinceLast | None = None
    """It is set by `narrow`."""

    def narrow(self, store: Path, frozen: FrozenTree, head: str | None, base: str | None) -> None:
        """Have `frozen` compared with what has been examined, and carry the findings to `store`.

        That is the last review's snapshot, less what it left unexamined, plus what upstream has
        brought since. `base` is the ref of `--base`, from which all must have been examined.
        """
        root, meta = self.layout.root, self.report.meta
        trees = StoredTrees(root, store, frozen.prefix)
        intake = self._intake(head, base)

        def on_branch(commit: str | None) -> str | None:
            """The nearest commit that an amend or a rebase has left on the branch."""
            return head and upstream.common_ancestor(root, head, commit, intake and intake.end)

        first = meta.since_last.covered_from if meta.since_last else meta.base_commit
        origin, settled = on_branch(first), on_branch(meta.head_commit)
        has_snapshot = trees.adopt([meta.tree or ""], self.layout.frozen_store, head)
        if has_snapshot and (examined := self._examined(trees, head)):
            if intake:
                theirs_wins = not intake.start_is_own
                examined = trees.merged(intake.start, examined, intake.end, theirs_wins=theirs_wins)
        else:
            start = (settled if self._is_complete else None) or origin
            examined = trees.of_commit(self._instead_of_snapshot(start, first))
        if base and frozen.base and origin and _is_before(root, frozen.base, origin):
            examined = trees.reverted(examined, trees.changes(frozen.base, origin))
            origin = frozen.base
        frozen.base, frozen.since = frozen.base if base else settled, examined

        old_tree = meta.tree if has_snapshot else None
        finder = FrozenCodeFinder(root, trees, frozen.tree, old_tree or examined)
        save_earlier(store, follow_findings(self.report, finder, trees, old_tree))
        self.since = SinceLast(
            run_id=meta.run_id,
            tree=examined,
            covered_from=origin,
            last_number=highest_number(self.report),
        )

    def _intake(self, head: str | None, base: str | None) -> upstream.Intake | None:
        root, meta = self.layout.root, self.report.meta
        if not (head and meta.head_commit and revisions.find_commit(root, meta.head_commit)):
            return None
        bases = list(filter(None, [base, meta.change]))
        return upstream.taken_in(root, meta.branch, meta.head_commit, head, bases)

    def _examined(self, trees: StoredTrees, head: str | None) -> str | None:
        """Take out of the last snapshot what was not examined. Returns None if that is lost."""
        meta = self.report.meta
        if self._is_complete or meta.tree is None:
            return meta.tree
        before = meta.since_last.tree if meta.since_last else meta.base_commit
        if before and not trees.adopt([f"{before}^{{tree}}"], self.layout.frozen_store, head):
            return None
        changes, passed = trees.changes(before or trees.of_commit(None), meta.tree), self._passed
        return trees.reverted(
            meta.tree, [c for c in changes if trees.path_of(c.path) not in passed]
        )

    def _instead_of_snapshot(self, start: str | None, first: str | None) -> str | None:
        run_id = self.layout.run_id
        if start is None and first:
            raise BadInput(
                f"--since-last: the code that {run_id} examined has been pruned, and its commits "
                "are not in this branch's history. Start anew with `okstra review --base REF`"
            )
        what = f"all since commit {start[:12]}" if start else "the whole project"
        self.notes.append(f"the snapshot of {run_id} has been pruned, so {what} is reviewed again")
        return start

    @property
    def _passed(self) -> set[str]:
        """The changed files that need no second look."""
        report, coverage = self.report, self.report.coverage
        answered = sum(member.answered and not member.failed_parts for member in report.roster)
        # A critic's gap that nobody voted on is in no file, and a report keeps too little of it.
        is_sound = answered >= self.min_workers and not report.cross_verification.undecided_gaps
        if coverage is None:
            return set()
        by_kind = {f.path for f in coverage.excluded if f.reason in EXCLUDED_FOR_THEIR_KIND}
        return by_kind.union(coverage.examined if is_sound else ())

    @property
    def _is_complete(self) -> bool:
        return self._passed.issuperset(self.report.meta.changed_files)


def _is_before(root: Path, earlier: str, later: str) -> bool:
    return earlier != later and upstream.common_ancestor(root, later, earlier) == earlier


def find_last_review(root: Path, task_type: str, notes: list[str]) -> LastReview | None:
    """Find the current branch's newest finished review of this type, and say what was passed over.

    A review of single commits, as a hook makes them, knows nothing of the findings that are open
    in the rest of the work. So it is taken only if there is no other.
    """
    branch, unfinished, of_commit = revisions.current_branch(root), list[str](), None
    for layout in reversed(list_runs(root, with_pruned=True)):
        if layout.task_type != task_type:
            continue
        if not layout.report_data.exists():
            if layout.frozen_store.exists() and not of_commit:
                unfinished.append(f"{layout.run_id} has not finished, so it has passed nothing")
            continue
        report = read_model(layout.report_data, Report)
        if report.meta.tree is None or report.meta.branch != branch:
            continue
        if not report.meta.is_of_commit:
            notes += unfinished[:1]
            return LastReview(layout, report, notes=notes)
        if branch:  # Without one, it is of a pull request or of some other commit.
            of_commit = of_commit or LastReview(layout, report, notes=notes)
    notes += unfinished[:1]
    return of_commit
