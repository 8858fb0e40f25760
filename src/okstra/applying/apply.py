"""Putting a run's change into the user's checkout, as uncommitted edits or as commits."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from okstra.applying.changes import RunChange
from okstra.applying.checkout import Checkout
from okstra.applying.entries import encoded
from okstra.applying.stage_branches import remove_merged_stages
from okstra.applying.transaction import Refused, Transaction
from okstra.contracts.applying import AppliedFile, ApplyIntent, ApplyResult, Replacement
from okstra.contracts.comparison import content_digest
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.git.command import GitError, git_or_none, raise_if_disk_full
from okstra.git.three_way import Difference, MergeConflict, Merger
from okstra.git.worktree_admin import Worktree
from okstra.util import clock, log
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.text import join_limited

_EARLIER_COMMITS_TRIED = 20


def apply_change(change: RunChange, *, merge: bool = False, force: bool = False) -> ApplyResult:
    """Apply all of a change, or none of it. If the result is not `ok`, its `error` says why.

    With `merge` it comes as commits. `force` takes the change of a failed or unfinished run too.
    """
    repo, git_dir = change.repo, change.repo.git_dir()
    result = ApplyResult(
        status="no-change",
        run_id=change.layout.run_id,
        branch=change.branch,
        anchor_commit=change.anchor,
        head_commit=change.head,
        outcome=change.outcome,
        notes=list(change.notes),
    )
    with Transaction.begin(repo.top, git_dir) as transaction:
        try:
            result.notes += transaction.recover()
            _check_receipt(change, result, force=force)
            try:
                _Application(change, transaction, git_dir, result).run(merge=merge)
            except GitError as error:
                raise_if_disk_full(error, git_dir)
                raise
        except MergeConflict as conflict:
            result.conflicts = list(map(repo.project_path, conflict.paths))
            result.status = "conflict"
            result.error = _describe_conflict(change, result.conflicts, merge=merge)
            if transaction.earlier(change.head):
                result.notes.append(
                    "This change has been applied here before. If you have only edited it since, "
                    "there is nothing to do."
                )
        except (Refused, GitError) as error:
            result.status, result.error = "refused", str(error)
        except OSError as error:
            cause = describe_os_error(error)
            result.status = "refused"
            result.error = f"{cause}. Remove the cause, and run `okstra apply` again"
        finally:
            transaction.delete_old_copies()
        result.ok = result.error is None
        if result.ok:
            result.removed_branches, notes = remove_merged_stages(change)
            result.notes += notes
    return result


def _check_receipt(change: RunChange, result: ApplyResult, *, force: bool) -> None:
    """Copy the receipt's conditions into the result, and refuse a change that has not passed."""
    run, doubt = change.layout.run_id, None
    if change.report_digest:
        report = None
        with log.suppress(BadInput):
            report = read_model(change.layout.report_data, Report)
        if report and report.proven and content_digest(report) == change.report_digest:
            result.conditions, result.failures = report.proven.conditions, report.proven.failures
        else:
            doubt = f"the receipt of {run} is missing or was edited"
            step = f"`okstra validate-run {run}` says more"
    if change.outcome == "unfinished":
        doubt, step = f"{run} is unfinished", f"`okstra resume {run}` takes it to its end"
    elif change.outcome == "failed":
        doubt, step = f"{run} has failed", f"`okstra resume {run} --retry-failed` tries again"
    if doubt and force:
        result.notes.append(f"--force was given, although {doubt}.")
    elif doubt:
        why = f": {join_limited(result.failures, 3, '; ')}" if result.failures else ""
        raise Refused(
            f"{doubt}{why.rstrip('.')}. {step}, and `okstra apply {change.arguments} --force` "
            "takes the change as it is"
        )


def _describe_conflict(change: RunChange, conflicts: list[str], *, merge: bool) -> str:
    where, diff = join_limited(conflicts), f"okstra diff {change.arguments}"
    if merge and not change.repo.is_ancestor(change.anchor, "HEAD"):
        return (
            f"the change to {where} builds on work that HEAD does not have, such as uncommitted "
            "work that was reviewed, and okstra does not commit that for you. Commit it first, "
            "or leave out --merge"
        )
    if merge:
        return (
            f"the change conflicts with your commits in {where}. "
            f"To resolve that by hand, run `git merge {change.branch}`"
        )
    return (
        f"the change conflicts with your version of {where}. Undo your edit there and run "
        "`okstra apply` again. Or stage your work, and resolve the conflict by hand after "
        f"`{diff} | git apply --3way`"
    )


def _uncommitted_work(files: str) -> Refused:
    return Refused(
        f"you have uncommitted work in {files}, which the commits change too, and okstra does "
        "not commit it for you. Commit it first, or leave out --merge"
    )


class _Application:
    """One try at applying a change. It fills in the result, or raises before anything changes."""

    def __init__(
        self, change: RunChange, transaction: Transaction, git_dir: Path, result: ApplyResult
    ) -> None:
        self._change, self._repo, self._result = change, change.repo, result
        operation = Worktree(change.repo.top, git_dir).operation()
        if operation not in (None, "bisect"):
            raise Refused(
                f"a {operation} is in progress in your checkout. Finish it or abort it, "
                "and run `okstra apply` again"
            )
        self._is_bisecting, self._head = operation == "bisect", change.repo.head()
        self._transaction, self._folder = transaction, transaction.new_folder()
        self._earlier = transaction.earlier(change.head)
        self._checkout = Checkout(change.repo, git_dir, self._folder)

    def run(self, *, merge: bool) -> None:
        if self._checkout.merger.differences(self._change.anchor, self._change.head):
            self._result.status = "already-applied"
            if merge:
                self._as_commits()
            else:
                self._as_edits()

    def _as_edits(self) -> None:
        if not (due := self._merge_with_files()):
            return
        self._refuse_unsupported_paths(due, may_move_submodules=False)
        self._checkout.refuse_obstacles(due)
        self._write(due, self._checkout.prepare(due))
        self._result.status, self._result.files = "applied", self._listed(due)

    def _merge_with_files(self) -> dict[bytes, Difference]:
        change, checkout = self._change, self._checkout
        if self._repo.is_ancestor(change.head, self._head):
            self._result.notes.append("Its commits are in the history of HEAD.")
            return {}
        try:
            if self._earlier:
                return checkout.merge_again(change.anchor, change.head, self._earlier)
            return checkout.merge(change.anchor, change.head)
        except MergeConflict:
            # The checkout may hold a first part of the change, such as an earlier stage of a plan.
            commits = checkout.merger.steps(change.anchor, change.head)
            for commit in commits[1:_EARLIER_COMMITS_TRIED]:
                with suppress(MergeConflict):
                    if not checkout.merge(change.anchor, commit):
                        return checkout.merge(commit, change.head)
            raise

    def _as_commits(self) -> None:
        change, repo, result = self._change, self._repo, self._result
        if self._is_bisecting:
            raise Refused(
                "a bisect is in progress. End it with `git bisect reset`, or leave out --merge"
            )
        merged_as = self._earlier and self._earlier.new_head
        if merged_as and repo.is_ancestor(merged_as, self._head):
            return
        merger, subject = Merger(repo, self._folder), f"Merge the change of {change.layout.run_id}"
        commit = merger.bring_commits(self._head, change.anchor, change.head, subject)
        committed = merger.differences(self._head, commit)
        self._refuse_edits_left_out(committed)
        if commit == self._head:
            return
        self._refuse_unsupported_paths(committed, may_move_submodules=True)
        due, files = self._files_for_commits(committed)
        notes = self._notes_on(commit, committed)
        self._write(due, files, commit)
        result.status, result.commit, result.files = "merged", commit, self._listed(committed)
        result.notes += notes

    def _refuse_edits_left_out(self, committed: Mapping[bytes, Difference]) -> None:
        """Refuse a change that takes uncommitted work back, since no commit on HEAD can do that."""
        change, checkout = self._change, self._checkout
        if self._repo.is_ancestor(change.anchor, self._head):
            return
        changed = checkout.merger.differences(change.anchor, change.head)
        left_out = changed.keys() - committed.keys()
        uncommitted = checkout.merger.differences(self._head, checkout.read(left_out))
        if dirty := left_out & uncommitted.keys():
            raise _uncommitted_work(checkout.listed(dirty))

    def _files_for_commits(
        self, committed: Mapping[bytes, Difference]
    ) -> tuple[dict[bytes, Difference], list[Replacement]]:
        """Return the differences to write to disk, and the replacements of files and entries."""
        checkout = self._checkout
        checkout.read(committed)
        on_disk = checkout.entries()
        # A file may already be as the commits have it, as after an apply without --merge.
        if dirty := [
            name
            for name, entries in committed.items()
            if on_disk.get(name) not in entries or checkout.staged.get(name) not in entries
        ]:
            raise _uncommitted_work(checkout.listed(dirty))
        due = {
            name: entries
            for name, entries in committed.items()
            if on_disk.get(name) != entries.new and not entries.is_submodule
        }
        checkout.refuse_obstacles(due)
        files = checkout.prepare(due)
        only_staged = [name for name in committed if name not in due]
        files += [Replacement(path=encoded(name), before=None, after=None) for name in only_staged]
        for name, file in zip([*due, *only_staged], files, strict=True):
            file.staged_before, file.staged_after = checkout.staged.get(name), committed[name].new
        return due, files

    def _notes_on(self, commit: str, committed: Mapping[bytes, Difference]) -> list[str]:
        repo, notes = self._repo, self._repo.commit_notes()
        if not repo.is_ancestor(self._change.head, commit):
            notes.append(
                "HEAD lacks the commit that the run began on, so the run's commits were copied "
                "without it. The checks ran on the originals."
            )
        if git_or_none(repo.top, "symbolic-ref", "--quiet", "HEAD") is None:
            notes.append("HEAD is detached. `git switch -c NAME` puts the commits on a branch.")
        if any(entries.is_submodule for entries in committed.values()):
            notes.append("A submodule has moved, so run `git submodule update`.")
        return notes

    def _refuse_unsupported_paths(
        self, due: Mapping[bytes, Difference], *, may_move_submodules: bool
    ) -> None:
        """Refuse to write outside the project, or to check a submodule out."""
        change, listed, prefix = self._change, self._checkout.listed, os.fsencode(self._repo.prefix)
        by_hand = f"`okstra diff {change.arguments} | git apply --index`"
        if outside := [name for name in due if not name.startswith(prefix)]:
            raise Refused(
                f"the change reaches outside the project, to {listed(outside)}. If you want that, "
                f"pipe `okstra diff {change.arguments}` to `git apply` in {self._repo.top}"
            )
        submodules = {name: entries for name, entries in due.items() if entries.is_submodule}
        if not all(old and new and old[:6] == new[:6] for old, new in submodules.values()):
            raise Refused(
                f"the change adds or removes a submodule, in {listed(submodules)}. "
                f"Run {by_hand}, and then `git submodule update --init`"
            )
        if submodules and not may_move_submodules:
            raise Refused(
                f"the change moves the submodule {listed(submodules)}, which is no edit of a file. "
                "Add --merge, and then run `git submodule update`"
            )

    def _write(
        self, due: Mapping[bytes, Difference], files: list[Replacement], new_head: str | None = None
    ) -> None:
        if self._repo.head() != self._head:
            raise Refused("HEAD has moved in the meantime. Run `okstra apply` again")
        intent = ApplyIntent(
            run_id=self._change.layout.run_id,
            change=self._change.head,
            at=clock.now(),
            folder=self._folder.name,
            head=self._head,
            new_head=new_head,
            project=encoded(os.fsencode(self._repo.prefix)),
            files=files,
            new_folders=self._checkout.missing_folders(due),
        )
        self._transaction.commit(intent)

    def _listed(self, due: Mapping[bytes, Difference]) -> list[AppliedFile]:
        return [
            AppliedFile(
                path=self._repo.project_path(name),
                kind="modified" if old and new else "added" if new else "deleted",
            )
            for name, (old, new) in due.items()
        ]
