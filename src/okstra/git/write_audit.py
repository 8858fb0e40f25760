"""The write audit: prepare a job's worktree, check each attempt's writes, then commit or undo.

Every method blocks, and may raise GitError or OSError.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from okstra.contracts.isolation import Isolation, OutOfPlanEdit, WriteAudit
from okstra.git import links, shared_git, worktrees
from okstra.git.changes import Changes, find_changes, is_within, sort_out
from okstra.git.command import GitError
from okstra.git.copying import copy_in
from okstra.git.file_stats import files_under, shown, stamps_of, was_written_since
from okstra.git.ignore_rules import private_rules
from okstra.git.ledger import Baseline, Ledger
from okstra.git.own_head import OwnHead
from okstra.git.own_index import OwnIndex
from okstra.git.permissions import rule_on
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
            stay = AuditSession(repo, isolation, job, keep_as)
            if stay.carry_on(was_interrupted=was_interrupted):
                return stay
    readiness = worktrees.ensure(repo, folder, isolation.branch, isolation.base)
    stay = AuditSession(repo, isolation, job, keep_as)
    stay.notes += readiness.notes
    stay.start_afresh(is_new=readiness.is_new)
    return stay


class AuditSession:
    """One job's use of a worktree, from set-up until its changes are committed or undone."""

    def __init__(self, repo: Repository, isolation: Isolation, job: str, keep_as: Path) -> None:
        self._repo, self._isolation, self._job, self._keep_as = repo, isolation, job, keep_as
        self._worktree = Worktree.of(repo, Path(isolation.folder))
        self._folder, own = self._worktree.folder, self._worktree.records
        own.mkdir(exist_ok=True)
        self._ledger_file = own / "ledger.json"
        self._ledger = Ledger.read(self._ledger_file)
        self._index = OwnIndex(self._folder, self._worktree.admin, own / "index")
        self._head = OwnHead(self._index, isolation.branch, isolation.base)
        self._guard = RefGuard(own / "guard", repo.common_dir)
        self.project = self._folder / repo.prefix
        self.notes: list[str] = []

    @property
    def needs_set_up(self) -> bool:
        return not self._ledger.is_set_up

    def carry_on(self, *, was_interrupted: bool) -> bool:
        """Take up the work that an earlier attempt of this job left here, or return False."""
        baseline = self._ledger.baseline
        if not baseline or baseline.job != self._job or (baseline.is_over and not was_interrupted):
            return False
        self._worktree.follow_moved_repository()
        self._worktree.break_locks(self._repo, self._isolation.branch)
        self._index.load(self._isolation.base)
        # okstra was killed before it recorded the result. The files stay, uncommitted again.
        if baseline.is_over:
            self._head.move(self._isolation.base)
            self.notes += self._head.repair()
            self._index.hand_over()
            baseline.is_over = False
            self._save()
        if self._isolation.changes == "discard":
            undo(self._index, self._find_changes(baseline))
        return True

    def start_afresh(self, *, is_new: bool) -> None:
        """Leave nothing here but the base commit, and what set-up and checks have made."""
        index, ledger = self._index, self._ledger
        ledger.baseline = None
        if is_new:
            ledger.is_set_up, ledger.furnished = False, {}
            index.adopt()
        self._save()
        index.load(self._isolation.base)
        if not is_new:
            self._clear_leftovers()
        if not all(os.path.lexists(self._folder / path) for path in ledger.furnished):
            self.notes.append("what set-up had made was changed or deleted, so it was made again")
            ledger.is_set_up = False
        ledger.agent_began_ns = None
        self._save()
        if not ledger.is_set_up:
            names = self._isolation.setup.copy_files
            self.notes += copy_in(self._repo, self._folder, names)

    def begin(self, *, is_agent: bool) -> None:
        """Take the job's baseline unless it has one, and install the ref guard.

        Call it once set-up has run.
        """
        baseline = self._ledger.baseline or self._take_baseline(is_agent=is_agent)
        self._guard.install(self._index.git_dir, self._head.ref, baseline.mark)

    def variables(self, env: Mapping[str, str], *, is_agent: bool) -> dict[str, str]:
        variables = self._guard.variables(env)
        # The guard's config marks this repository alone, which suits a test suite better.
        if is_agent or "GIT_COMMITTER_EMAIL" in env:
            variables["GIT_COMMITTER_EMAIL"] = self._baseline.mark
        return variables

    def audit(self, declared: Sequence[OutOfPlanEdit], *, goes_on: bool) -> WriteAudit:
        """Check what the attempt wrote, and then commit or undo it.

        The changes stay as they are if the job commits its work, `will_retry`, and has no
        violation.
        """
        baseline, isolation = self._baseline, self._isolation
        shared = shared_git.compare(
            self._repo.common_dir, baseline.shared, self._head.ref, baseline.mark
        )
        head_faults = self._head.faults()
        changes = self._find_changes(baseline)
        writes = {self._from_root(path): action for path, action in changes.writes.items()}
        ruling = rule_on(writes, isolation, None if goes_on else declared)
        violations = [
            *head_faults,
            *(f"{ref}: a change was tried, and refused" for ref in self._guard.refused()),
            *(f"{ref}: changed" for ref in shared.refs_of_job),
            *self._escapes(changes, baseline),
            *ruling.violations,
        ]
        violations = list(map(shown, dict.fromkeys(violations + baseline.violations)))
        changed, commit = sorted(map(self._from_root, changes.paths)), isolation.base
        if violations or not goes_on or isolation.changes != "commit":
            baseline.is_over, baseline.violations = True, violations
            self._save()
            commit = self._settle(changes, has_moved=bool(head_faults))
        return WriteAudit(
            commit=commit,
            changed=changed if isolation.changes == "commit" else changed[:_MAX_LISTED],
            violations=violations[:_MAX_LISTED],
            out_of_plan_edits=ruling.out_of_plan_edits,
            unattributed=list(map(shown, shared.unattributed[:_MAX_LISTED])),
            notes=list(map(shown, self.notes)),
        )

    @property
    def _baseline(self) -> Baseline:
        assert self._ledger.baseline, "`begin` comes first"
        return self._ledger.baseline

    def _clear_leftovers(self) -> None:
        ledger, scan = self._ledger, self._index.scan()
        changes = sort_out(scan, self._folder, ledger.furnished)
        if changes.paths:
            kept = self._undoer(".leftovers").undo_and_keep(changes, self._isolation.base)
            self.notes.append(f"uncommitted changes were in the worktree, and are kept in {kept}")
        if since := ledger.agent_began_ns:
            written = [
                path for path in scan.ignored if was_written_since(self._folder, path, since)
            ]
            self._remove_ignored(written, "an earlier agent")

    def _take_baseline(self, *, is_agent: bool) -> Baseline:
        ledger, scan = self._ledger, self._index.scan()
        if not ledger.is_set_up and scan.tracked:
            self._index.restore(scan.tracked)
            self.notes.append(
                f"set-up changed tracked files, now put back: {self._some(scan.tracked)}"
            )
        if not ledger.is_set_up:
            ledger.empty_folders = self._empty_folders()
        present = scan.untracked + scan.ignored
        made = [p for p in present if not ledger.is_set_up or is_within(p, ledger.furnished)]
        ledger.is_set_up, ledger.furnished = True, stamps_of(self._folder, made)
        tracked_links, submodules = self._index.links_and_submodules()
        outside, unwatched = links.watch_targets(self._folder, tracked_links)
        if unwatched:
            self.notes.append(f"too many files to watch are behind {self._some(unwatched)}")
        ledger.baseline = Baseline(
            job=self._job,
            mark=os.urandom(8).hex() + MARK_DOMAIN,
            shared=shared_git.survey(self._repo.common_dir),
            private_rules=private_rules(self._repo.common_dir),
            ignored=scan.ignored,
            outside=outside,
            submodules=submodules,
        )
        self._guard.forget()
        if is_agent:
            # File times are coarser than the clock, so the start is read from a file too.
            self._ledger_file.touch()
            ledger.agent_began_ns = self._ledger_file.stat().st_ctime_ns
        self._save()
        return ledger.baseline

    def _find_changes(self, baseline: Baseline) -> Changes:
        return find_changes(self._index, self._ledger.furnished, baseline, self._repo.common_dir)

    def _escapes(self, changes: Changes, baseline: Baseline) -> Iterable[str]:
        """Describe the writes that no commit of this repository could hold."""
        for link, written in links.writes_through(self._folder, baseline.outside):
            if link not in changes.tracked:
                yield f"{self._from_root(link)}: written through, to {written}"
        if self._isolation.changes == "discard":
            return
        for path in changes.writes:
            if target := links.way_out(self._folder, path):
                yield f"{self._from_root(path)}: a symlink out of the worktree, to {target}"
        for path in changes.repositories:
            yield f"{self._from_root(path)}/.git: a nested repository was made"
        for path in changes.submodules:
            yield f"{self._from_root(path)}: a submodule was changed"

    def _settle(self, changes: Changes, *, has_moved: bool) -> str:
        """Commit or undo the changes, leaving the worktree clean. Return the commit it is at."""
        isolation, commit = self._isolation, self._isolation.base
        self._worktree.break_locks(self._repo, self._isolation.branch)
        if self._ledger.agent_began_ns:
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
        if has_moved or commit != isolation.base:
            self._head.move(commit)
        self.notes += self._head.repair(has_moved=has_moved)
        self._index.hand_over()
        return commit

    def _commit(self, changes: Changes, parents: list[str]) -> str:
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
        return self._head.commit(parents, message, self._repo.identity())

    def _clean_up(self) -> None:
        """Remove old ignored files and empty folders, which the commit does not hold.

        A check must not pass on an earlier commit's build, or on a folder that git drops.
        """
        ledger, ignored = self._ledger, self._baseline.ignored
        self._index.remove(path for path in ignored if not is_within(path, ledger.furnished))
        if empty := [path for path in self._empty_folders() if path not in ledger.empty_folders]:
            self._index.remove(empty)
            self.notes.append(f"removed empty folders, which no commit holds: {self._some(empty)}")

    def _empty_folders(self) -> list[str]:
        others = self._index.git("ls-files", "-z", "--others", "--directory", "--exclude-standard")
        folders = (path for path in others.split("\0") if path.endswith("/"))
        return [path for path in folders if not any(files_under(self._folder, path, ()))]

    def _undoer(self, suffix: str = "") -> Undoer:
        return Undoer(self._index, self._ledger.furnished, f"{self._keep_as}{suffix}")

    def _remove_ignored(self, paths: list[str], writer: str) -> None:
        if paths:
            self._index.remove(paths)
            self.notes.append(f"removed ignored files that {writer} wrote: {self._some(paths)}")

    def _some(self, paths: Iterable[str]) -> str:
        return join_limited(list(map(self._from_root, paths)), 10)

    def _from_root(self, path: str) -> str:
        return self._repo.project_path(os.fsencode(path))

    def _save(self) -> None:
        self._ledger.write(self._ledger_file)
