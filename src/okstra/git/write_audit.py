"""The write audit: prepare a job's worktree, check each attempt's writes, then commit or undo.

Every method blocks, and may raise GitError or OSError.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from okstra.contracts.isolation import Isolation, OutOfPlanEdit, WriteAudit
from okstra.git import shared_git, worktrees
from okstra.git.audit_state import AuditBaseline, AuditState
from okstra.git.changes import (
    WorktreeChanges,
    classify_changes,
    find_changes,
    is_within,
    private_rules,
)
from okstra.git.command import GitError
from okstra.git.file_stats import (
    files_under,
    printable_path,
    stamps_of,
    was_written_since,
)
from okstra.git.ignored_copies import copy_in
from okstra.git.outside_links import target_outside, watch_targets, writes_through
from okstra.git.own_head import OwnHead
from okstra.git.own_index import OwnIndex
from okstra.git.permissions import check_write_scope
from okstra.git.ref_guard import MARK_DOMAIN, RefGuard
from okstra.git.repository import Repository
from okstra.git.undoing import Undoer, undo
from okstra.git.worktree_admin import Worktree
from okstra.util.text import join_limited

_MAX_LISTED = 500


def enter(
    root: Path, isolation: Isolation, job: str, keep_as: Path, *, was_interrupted: bool
) -> "AuditSession":
    """Find the worktree as the job's last attempt left it, or else bring it to the job's base.

    `job` is unique in the repository. What is undone is kept in files named after `keep_as`.
    """
    repo, folder = Repository.of(root), Path(isolation.folder)
    with suppress(GitError):
        if folder.is_dir():
            session = AuditSession(repo, isolation, job, keep_as)
            if session.resume(was_interrupted=was_interrupted):
                return session
    prepared = worktrees.ensure(repo, folder, isolation.branch, isolation.base)
    session = AuditSession(repo, isolation, job, keep_as)
    session.notes += prepared.notes
    session.reset(is_new=prepared.is_new)
    return session


class AuditSession:
    """One job's use of a worktree, from set-up until its changes are committed or undone."""

    def __init__(self, repo: Repository, isolation: Isolation, job: str, keep_as: Path) -> None:
        self.repo, self._isolation, self._job, self._keep_as = repo, isolation, job, keep_as
        self._worktree = Worktree.of(repo, Path(isolation.folder))
        self._folder, own = self._worktree.folder, self._worktree.records
        own.mkdir(exist_ok=True)
        self._state_file = own / "ledger.json"
        self._state = AuditState.read(self._state_file)
        self._index = OwnIndex(self._folder, self._worktree.admin, own / "index")
        self._head = OwnHead(self._index, isolation.branch, isolation.base)
        self._guard = RefGuard(own / "guard", repo.common_dir)
        self.project = self._folder / repo.prefix
        self.notes: list[str] = []

    @property
    def needs_set_up(self) -> bool:
        return not self._state.is_set_up

    def resume(self, *, was_interrupted: bool) -> bool:
        """Take up the work that an earlier attempt of this job left here, or return False."""
        baseline = self._state.baseline
        if not baseline or baseline.job != self._job or (baseline.is_over and not was_interrupted):
            return False
        self._worktree.follow_moved_repository()
        self._worktree.break_locks(self.repo, self._isolation.branch)
        self._index.load(self._isolation.base)
        # okstra was killed before it recorded the result. The files stay, uncommitted again.
        if baseline.is_over:
            self._head.move(self._isolation.base)
            self.notes += self._head.repair()
            self._index.replace_worktree_index()
            baseline.is_over = False
            self._save()
        if self._isolation.changes == "discard":
            undo(self._index, self._find_changes(baseline))
        return True

    def reset(self, *, is_new: bool) -> None:
        """Leave nothing here but the base commit, and what set-up and checks have made."""
        index, state = self._index, self._state
        state.baseline = None
        if is_new:
            state.is_set_up, state.furnished = False, {}
            index.copy_worktree_index()
        self._save()
        index.load(self._isolation.base)
        if not is_new:
            self._clear_leftovers()
        if not all(os.path.lexists(self._folder / path) for path in state.furnished):
            self.notes.append("what set-up had made was changed or deleted, so it was made again")
            state.is_set_up = False
        state.agent_began_ns = None
        self._save()
        if not state.is_set_up:
            names = self._isolation.setup.copy_files
            self.notes += copy_in(self.repo, self._folder, names)

    def begin(self, *, is_agent: bool) -> None:
        """After set-up, take the job's baseline unless it has one, and install the ref guard."""
        baseline = self._state.baseline or self._take_baseline(is_agent=is_agent)
        self._guard.install(self._index.git_dir, self._head.ref, baseline.mark)

    def variables(self, env: Mapping[str, str], *, is_agent: bool) -> dict[str, str]:
        variables = self._guard.variables(env)
        # The guard's config marks this repository alone, which suits a test suite better.
        if is_agent or "GIT_COMMITTER_EMAIL" in env:
            variables["GIT_COMMITTER_EMAIL"] = self._baseline.mark
        return variables

    def audit(
        self, declared: Sequence[OutOfPlanEdit], *, will_retry: bool, may_commit: bool = False
    ) -> WriteAudit:
        """Check what the attempt wrote, and then commit or undo it.

        The changes stay as they are if the job commits its work, `will_retry`, and has no
        violation. If the job `may_commit`, its own commits on its branch are no violation. They are
        replaced by okstra's one commit, so that history holds nothing that was not audited.
        """
        baseline, isolation = self._baseline, self._isolation
        shared = shared_git.compare(
            self.repo.common_dir, baseline.shared, self._head.ref, baseline.mark
        )
        head_faults = self._head.faults()
        is_folded = bool(head_faults) and may_commit and self._head.is_on_its_branch()
        if is_folded:
            head_faults = []
        changes = self._find_changes(baseline)
        writes = {self._from_root(path): action for path, action in changes.writes.items()}
        verdict = check_write_scope(writes, isolation, None if will_retry else declared)
        violations = [
            *head_faults,
            *(f"{ref}: a change was tried, and refused" for ref in self._guard.refused()),
            *(f"{ref}: changed" for ref in shared.refs_of_job),
            *self._escapes(changes, baseline),
            *verdict.violations,
        ]
        violations = list(map(printable_path, dict.fromkeys(violations + baseline.violations)))
        changed, commit = sorted(map(self._from_root, changes.paths)), isolation.base
        if violations or not will_retry or isolation.changes != "commit":
            baseline.is_over, baseline.violations = True, violations
            self._save()
            commit = self._commit_or_undo(changes, has_moved=bool(head_faults), is_folded=is_folded)
        return WriteAudit(
            commit=commit,
            changed=changed if isolation.changes == "commit" else changed[:_MAX_LISTED],
            violations=violations[:_MAX_LISTED],
            out_of_plan_edits=verdict.out_of_plan_edits,
            unattributed=list(map(printable_path, shared.unattributed[:_MAX_LISTED])),
            notes=list(map(printable_path, self.notes)),
        )

    @property
    def _baseline(self) -> AuditBaseline:
        assert self._state.baseline, "`begin` comes first"
        return self._state.baseline

    def _clear_leftovers(self) -> None:
        state, scan = self._state, self._index.scan()
        changes = classify_changes(scan, self._folder, state.furnished)
        if changes.paths:
            kept = self._undoer(".leftovers").undo_and_keep(changes, self._isolation.base)
            self.notes.append(f"uncommitted changes were in the worktree, and are kept in {kept}")
        if since := state.agent_began_ns:
            written = [
                path for path in scan.ignored if was_written_since(self._folder, path, since)
            ]
            self._remove_ignored(written, "an earlier agent")

    def _take_baseline(self, *, is_agent: bool) -> AuditBaseline:
        state, scan = self._state, self._index.scan()
        if not state.is_set_up and scan.tracked:
            self._index.restore(scan.tracked)
            self.notes.append(
                f"set-up changed tracked files, now put back: {self._listed(scan.tracked)}"
            )
        if not state.is_set_up:
            state.empty_folders = self._empty_folders()
        present = scan.untracked + scan.ignored
        made = [p for p in present if not state.is_set_up or is_within(p, state.furnished)]
        state.is_set_up, state.furnished = True, stamps_of(self._folder, made)
        tracked_links, submodules = self._index.links_and_submodules()
        outside, unwatched = watch_targets(self._folder, tracked_links)
        if unwatched:
            self.notes.append(f"too many files to watch are behind {self._listed(unwatched)}")
        state.baseline = AuditBaseline(
            job=self._job,
            mark=os.urandom(8).hex() + MARK_DOMAIN,
            shared=shared_git.read_state(self.repo.common_dir),
            private_rules=private_rules(self.repo.common_dir),
            ignored=scan.ignored,
            outside=outside,
            submodules=submodules,
        )
        self._guard.forget()
        if is_agent:
            # File times are coarser than the clock, so the start is read from a file too.
            self._state_file.touch()
            state.agent_began_ns = self._state_file.stat().st_ctime_ns
        self._save()
        return state.baseline

    def _find_changes(self, baseline: AuditBaseline) -> WorktreeChanges:
        return find_changes(self._index, self._state.furnished, baseline, self.repo.common_dir)

    def _escapes(self, changes: WorktreeChanges, baseline: AuditBaseline) -> Iterable[str]:
        """Describe the writes that no commit of this repository could hold."""
        for link, written in writes_through(self._folder, baseline.outside):
            if link not in changes.tracked:
                yield f"{self._from_root(link)}: written through, to {written}"
        if self._isolation.changes == "discard":
            return
        for path in changes.writes:
            if target := target_outside(self._folder, path):
                yield f"{self._from_root(path)}: a symlink out of the worktree, to {target}"
        for path in changes.repositories:
            yield f"{self._from_root(path)}/.git: a nested repository was made"
        for path in changes.submodules:
            yield f"{self._from_root(path)}: a submodule was changed"

    def _commit_or_undo(self, changes: WorktreeChanges, *, has_moved: bool, is_folded: bool) -> str:
        """Commit or undo the changes, leaving the worktree clean. Return the commit it is at."""
        isolation, commit = self._isolation, self._isolation.base
        self._worktree.break_locks(self.repo, self._isolation.branch)
        if self._state.agent_began_ns:
            self._remove_ignored(changes.ignored, "it")
        if isolation.changes == "commit":
            commit = self._commit(changes, self._head.parents() if has_moved else [commit])
            if isolation.cleans_up:
                self._clean_up()
        elif isolation.changes == "refuse" and changes.paths:
            kept = self._undoer().undo_and_keep(changes, isolation.base)
            self.notes.append(f"its changes are kept in {kept}")
        else:
            self._undoer().undo_submodules(changes)
            undo(self._index, changes)
        if has_moved or is_folded or commit != isolation.base:
            self._head.move(commit)
        self.notes += self._head.repair(has_moved=has_moved)
        self._index.replace_worktree_index()
        return commit

    def _commit(self, changes: WorktreeChanges, parents: list[str]) -> str:
        index = self._index
        if changes.repositories or changes.submodules:
            self.notes.append(f"what a commit cannot hold is kept in {self._keep_as}.*")
            self._undoer().undo_what_no_commit_holds(changes)
        if not self._baseline.violations:  # The commit's own .gitignore leaves these out.
            self._remove_ignored(changes.hidden, "it")
            changes.hidden = []
        index.remove(changes.caches)
        index.restore(changes.tracked_caches)
        if not changes.writes and parents == [self._isolation.base]:
            return parents[0]
        index.stage(changes.writes)
        message = self._isolation.message or f"Work of {self._job}"
        return self._head.commit(parents, message, self.repo.identity())

    def _clean_up(self) -> None:
        """Remove old ignored files and empty folders, which the commit does not hold.

        A check must not pass on an earlier commit's build, or on a folder that git drops.
        """
        state, ignored = self._state, self._baseline.ignored
        self._index.remove(path for path in ignored if not is_within(path, state.furnished))
        if empty := [path for path in self._empty_folders() if path not in state.empty_folders]:
            self._index.remove(empty)
            self.notes.append(
                f"removed empty folders, which no commit holds: {self._listed(empty)}"
            )

    def _empty_folders(self) -> list[str]:
        others = self._index.git("ls-files", "-z", "--others", "--directory", "--exclude-standard")
        folders = (path for path in others.split("\0") if path.endswith("/"))
        return [path for path in folders if not any(files_under(self._folder, path, ()))]

    def _undoer(self, suffix: str = "") -> Undoer:
        return Undoer(self._index, self._state.furnished, f"{self._keep_as}{suffix}")

    def _remove_ignored(self, paths: list[str], writer: str) -> None:
        if paths:
            self._index.remove(paths)
            self.notes.append(f"removed ignored files that {writer} wrote: {self._listed(paths)}")

    def _listed(self, paths: Iterable[str]) -> str:
        return join_limited(list(map(self._from_root, paths)), 10)

    def _from_root(self, path: str) -> str:
        return self.repo.project_path(os.fsencode(path))

    def _save(self) -> None:
        self._state.write(self._state_file)
