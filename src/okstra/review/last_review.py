"""Where `--since-last` starts from: this branch's last review, and the code that it examined."""

from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.coverage import SinceLast
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import Change
from okstra.git import revisions, upstream
from okstra.git.exclusions import EXCLUDED_FOR_THEIR_KIND
from okstra.git.stored_trees import StoredTrees
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs
from okstra.review.code_finder import FrozenCodeFinder
from okstra.review.earlier_findings import follow_findings, save_earlier
from okstra.review.rules.carrying import EarlierFinding, highest_number
from okstra.util.errors import BadInput


@dataclass(slots=True)
class LastReview:
    """The review that a review with `--since-last` goes on from."""

    layout: RunLayout
    report: Report | None
    """It is None if the branch has had only reviews that stopped, or that no worker answered."""
    unexamined_bases: list[str] = field(default_factory=list)
    """The base commits of such reviews, whose changes are still to be examined."""
    min_workers: int = 0
    """What the new review asks for. A last review that had fewer has examined nothing."""
    notes: list[str] = field(default_factory=list)
    since: SinceLast | None = None
    """It is set by `narrow`."""

    def narrow(self, store: Path, frozen: FrozenTree, head: str | None, base: str | None) -> None:
        """Have `frozen` compared with what has been examined, and carry the findings to `store`.

        `base` is the ref of `--base`, since which everything must have been examined.
        """
        root, fork = self.layout.root, frozen.base if base else None
        trees = StoredTrees(root, store, frozen.prefix)
        starts = [
            head and upstream.common_ancestor(root, head, commit)
            for commit in self.unexamined_bases
        ]
        earlier, last_number = list[EarlierFinding](), 0
        if self.report:
            finished = _FinishedReview(self, self.report, trees, head, base)
            examined, origin, settled = finished.examined_tree(), finished.origin, finished.settled
            earlier = finished.findings_in(frozen.tree, examined)
            last_number = highest_number(self.report)
        else:
            origin = settled = next(filter(None, starts), None)
            examined = trees.of_commit(origin)
        for start in [*starts, fork]:
            if start and origin and _is_before(root, start, origin):
                examined, origin = trees.reverted(examined, trees.changes(start, origin)), start
        frozen.base, frozen.since = fork or settled, examined
        save_earlier(store, earlier)
        self.since = SinceLast(
            run_id=self.layout.run_id, tree=examined, covered_from=origin, last_number=last_number
        )


class _FinishedReview:
    """Works out what a finished review has examined, on a branch that may have been rewritten."""

    def __init__(
        self,
        last: LastReview,
        report: Report,
        trees: StoredTrees,
        head: str | None,
        base: str | None,
    ) -> None:
        self._layout, self._notes, self._report = last.layout, last.notes, report
        self._trees, self._head, meta = trees, head, report.meta
        self._passed = _passed_files(report, last.min_workers)
        self._is_complete = self._passed.issuperset(meta.changed_files)
        self._snapshot = meta.tree if meta.tree and self._adopt(meta.tree) else None
        self._intake = self._find_intake(base)
        self._first = meta.since_last.covered_from if meta.since_last else meta.base_commit
        self.origin = self._on_branch(self._first)
        """The commit since which the chain of reviews has seen every change."""
        self.settled = self._on_branch(meta.head_commit)
        """The newest commit of the branch that the review has seen, or that is upstream's."""

    def examined_tree(self) -> str:
        """Its snapshot, less what it left unexamined, plus what upstream has brought since."""
        tree, intake = self._without_the_unexamined(), self._intake
        if tree is None:
            return self._trees.of_commit(self._instead_of_snapshot())
        if intake is None:
            return tree
        theirs_wins = not intake.start_is_own
        return self._trees.merged(intake.start, tree, intake.end, theirs_wins=theirs_wins)

    def findings_in(self, tree: str, examined: str) -> list[EarlierFinding]:
        finder = FrozenCodeFinder(self._layout.root, self._trees, tree, self._snapshot or examined)
        return follow_findings(self._report, finder, self._trees, self._snapshot)

    def _adopt(self, tree: str) -> bool:
        return self._trees.adopt([f"{tree}^{{tree}}"], self._layout.frozen_store, self._head)

    def _on_branch(self, commit: str | None) -> str | None:
        """The nearest commit that an amend or a rebase has left on the branch."""
        taken_in = self._intake and self._intake.end
        return self._head and upstream.common_ancestor(
            self._layout.root, self._head, commit, taken_in
        )

    def _find_intake(self, base: str | None) -> upstream.UpstreamCommits | None:
        root, meta = self._layout.root, self._report.meta
        if not (self._head and meta.head_commit and revisions.find_commit(root, meta.head_commit)):
            return None
        bases = list(filter(None, [base, meta.change]))
        return upstream.taken_in(root, meta.branch, meta.head_commit, self._head, bases)

    def _without_the_unexamined(self) -> str | None:
        """Return the snapshot with its unexamined files reverted, or None if it was pruned."""
        trees, meta = self._trees, self._report.meta
        if self._is_complete or self._snapshot is None:
            return self._snapshot
        before = meta.since_last.tree if meta.since_last else meta.base_commit
        if before and not self._adopt(before):
            return None
        changes = trees.changes(before or trees.of_commit(None), self._snapshot)
        unexamined = [each for each in changes if trees.path_of(each.path) not in self._passed]
        return trees.reverted(self._snapshot, unexamined)

    def _instead_of_snapshot(self) -> str | None:
        run_id = self._layout.run_id
        start = (self.settled if self._is_complete else None) or self.origin
        if start is None and self._first:
            raise BadInput(
                f"--since-last: the code that {run_id} examined has been pruned, and its commits "
                "are not in this branch's history. Start anew with `okstra review --base REF`"
            )
        what = f"all since commit {start[:12]}" if start else "the whole project"
        self._notes.append(f"the snapshot of {run_id} has been pruned, so {what} is reviewed again")
        return start


def _passed_files(report: Report, min_workers: int) -> set[str]:
    """The changed files that need no second look."""
    if (coverage := report.coverage) is None:
        return set()
    answered = sum(member.answered and not member.failed_parts for member in report.roster)
    # A critic's gap that nobody voted on is in no file, and a report keeps too little of it.
    is_sound = answered >= min_workers and not report.cross_verification.undecided_gaps
    by_kind = {file.path for file in coverage.excluded if file.reason in EXCLUDED_FOR_THEIR_KIND}
    return by_kind.union(coverage.examined if is_sound else ())


def _is_before(root: Path, earlier: str, later: str) -> bool:
    return earlier != later and upstream.common_ancestor(root, later, earlier) == earlier


def find_last_review(
    root: Path, task_type: str, min_workers: int, notes: list[str]
) -> LastReview | None:
    """Find the current branch's newest review of this type, and say what was passed over.

    A review of single commits, as a hook makes them, knows nothing of the findings that are open
    in the rest of the work. So it is taken only if there is no other.
    """
    branch, finished, of_commit = revisions.current_branch(root), None, None
    unanswered = dict[RunLayout, str | None]()
    for layout in reversed(list_runs(root, with_pruned=True)):
        if layout.task_type != task_type:
            continue
        if not layout.report_data.exists():
            change = _change_of(layout)
            if change and change.branch == branch and not change.is_of_commit:
                unanswered[layout] = change.frozen.base
            continue
        report = read_model(layout.report_data, Report)
        meta = report.meta
        if meta.tree is None or meta.branch != branch:
            continue
        if meta.is_of_commit:
            # Without a branch, it is of a pull request or of some other commit.
            of_commit = of_commit or ((layout, report) if branch else None)
        elif "no-answers" in report.verdict_card.caveats:
            unanswered[layout] = meta.base_commit
        else:
            finished = (layout, report)
            break
    if newest := next(iter(unanswered), None):
        notes.append(f"{newest.run_id} has examined nothing, so its change is reviewed again")
    bases = list(filter(None, unanswered.values()))
    if chosen := finished or of_commit:
        return LastReview(*chosen, bases, min_workers, notes)
    return LastReview(newest, None, bases, min_workers, notes) if newest else None


def _change_of(layout: RunLayout) -> Change | None:
    """Read what an unfinished run was to review."""
    if not layout.frozen_store.exists():
        return None
    with JournalReader(layout) as journal:
        journal.catch_up()
        return journal.state.workflow.spec.change if journal.state.workflow else None
