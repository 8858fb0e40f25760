"""The code that a stored review examined, and whether what it cites has changed since."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from okstra.contracts.report import CheckedCitation, Finding
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.git import revisions, snapshots
from okstra.git.command import GitError, git
from okstra.git.repository import Repository
from okstra.git.snapshot_commits import SnapshotTree
from okstra.journal.file import JournalReader
from okstra.render.excerpts import place
from okstra.review.rules.anchors import as_lines, main_citation
from okstra.tasks.reports import StoredReport
from okstra.util.errors import BadInput
from okstra.util.text import squeezed


class ReviewedCode:
    """The files of a review's snapshot. `spec` is the review's, unless its journal was pruned."""

    def __init__(
        self, repo: Repository, review: StoredReport, spec: WorkflowSpec | None, tree: SnapshotTree
    ) -> None:
        self._repo, self._meta, self._tree = repo, review.report.meta, tree
        self.spec, self.has_uncommitted_work = spec, tree.differs_from_parent()
        base = self._meta.base_commit
        self.base = base if base and repo.has_commit(base) else tree.parent
        """The commit that the reviewed change was compared with."""

    def commit(self) -> str:
        """Return a commit with exactly these files. One is made if they hold uncommitted work."""
        return self._tree.commit(f"Uncommitted work, as {self._meta.run_id} reviewed it")

    def changed_since(self, finding: Finding) -> str | None:
        """Return the place that the finding cites, if the user's code no longer has those lines."""
        cited = main_citation(finding)
        if not (cited and cited.verified) or cited.in_base:
            return None
        for text in self._versions_now(cited.path):
            if text is not None and self._holds(cited, as_lines(text)):
                return None
        return place(cited)

    def _holds(self, cited: CheckedCitation, now: Sequence[str]) -> bool:
        """Whether `now` still has the cited lines. They may move, but a copy does not count."""
        if not (cited.line and cited.excerpt):
            return True
        then, first = cited.excerpt.lines, cited.excerpt.first_line
        if self._meta.change and (reviewed := self._tree.file(cited.path)):
            then, first = as_lines(reviewed), 1
        block = then[cited.line - first :][: 1 + (cited.quote or "").strip().count("\n")]
        return _occurrences(block, now) >= _occurrences(block, then)

    def _versions_now(self, path: str) -> Iterator[str | None]:
        """Yield the file from where the reviewed work now lies. That is usually the checkout."""
        repo, meta = self._repo, self._meta
        if meta.change == "staged":
            with suppress(GitError):
                yield git(repo.root, "cat-file", "blob", f":./{path}")
        is_here = meta.branch is not None and meta.branch == revisions.current_branch(repo.root)
        if not (
            self.has_uncommitted_work or is_here or repo.is_ancestor(self._tree.parent, "HEAD")
        ):
            tip = repo.tip(meta.branch) if meta.branch else None
            yield repo.file_at(tip or self._tree.parent, path)
            return
        with suppress(OSError):
            yield (repo.root / path).read_bytes().decode(errors="replace")


def reviewed_code(review: StoredReport, scratch: Path) -> ReviewedCode:
    """Find a review's code. `scratch` is an empty folder that must last as long as the result."""
    layout, meta = review.layout, review.report.meta
    repo, spec = Repository.of(layout.root), _spec_of(review)
    if meta.change is None:  # A question is about the checkout, of which it keeps no snapshot.
        left_out = snapshots.unfreezable_files(repo.root)
        tree = snapshots.freeze(repo.root, scratch, without=left_out).tree
        return ReviewedCode(repo, review, spec, SnapshotTree(repo, scratch, tree, repo.head()))
    parent, name = meta.head_commit or repo.head(), None
    if spec and spec.change:
        name = spec.change.frozen.tree
    elif meta.head_commit and not meta.has_uncommitted_work and repo.has_commit(parent):
        name = revisions.tree_of(repo.root, parent)
    if not (name and (stored := SnapshotTree(repo, layout.frozen_store, name, parent)).is_whole()):
        raise BadInput(
            f"the snapshot of the code that {layout.run_id} reviewed has been pruned, so no fix "
            "can start from it. Run `okstra review` again, and fix what that finds"
        )
    return ReviewedCode(repo, review, spec, stored)


def _spec_of(review: StoredReport) -> WorkflowSpec | None:
    if not review.layout.journal.exists():
        return None
    with JournalReader(review.layout) as journal:
        journal.read()
    return journal.state.workflow.spec if journal.state.workflow else None


def _occurrences(block: Sequence[str], lines: Sequence[str]) -> int:
    wanted, have = list(map(squeezed, block)), list(map(squeezed, lines))
    return sum(have[at : at + len(wanted)] == wanted for at in range(len(have)))
