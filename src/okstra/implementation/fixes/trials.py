"""Runs a fix's tests on commits that lack the fix, or a part of it, in throwaway worktrees."""

from collections.abc import Callable, Sequence
from pathlib import Path

from okstra.contracts.goal import FindingToFix
from okstra.contracts.receipt import Evidence
from okstra.git import partial_commits
from okstra.git.command import git
from okstra.git.diffs import DiffEntry, TreeEntry
from okstra.git.stored_trees import TreeEdits
from okstra.implementation.checking import CanaryFiles, conditions_from
from okstra.implementation.context import ImplementationContext
from okstra.implementation.rules.fixes.fix_parts import FixParts, is_used_in
from okstra.implementation.rules.fixes.hunks import with_tests_of, without_edits_near

_MESSAGE = "A part of a fix, on which okstra tries its tests"
"""It is always the same, so that two trials with the same files are one commit, and run once."""
_AROUND = 3
"""How many lines before and after a cited one count as the code that a finding is about."""


class Trials:
    """The commits and worktrees of one proof. `clean_up` removes them."""

    def __init__(self, ctx: ImplementationContext, head: str, parts: FixParts) -> None:
        self._ctx, self._anchor, self._head, self._parts = ctx, ctx.place.anchor, head, parts
        self._folders: dict[str, Path] = {}
        self._made: set[str] = set()
        self.conditions: list[str] = []

    async def run(self, command: str, commit: str, canary: CanaryFiles | None = None) -> Evidence:
        """Run a command in the commit's own worktree, where no other commit's build is found."""
        ctx = self._ctx
        folder = Path(f"{ctx.place.folder}-proof-{ctx.kernel.layout.seq}-{commit[:10]}")
        self._folders[commit] = folder
        where = ctx.checker.detached(folder, commit)
        job, evidence = await ctx.checker.run(command, where, canary=canary)
        if job.plan.isolation and job.plan.isolation.folder == str(folder):  # Else they are known.
            self.conditions += conditions_from(job)
        return evidence

    async def without_the_fix(self) -> str:
        """Return a commit of the reviewed code with only the tests' files added."""

        def tests(changed: dict[str, DiffEntry]) -> TreeEdits:
            wanted = (changed[path] for path in self._parts.test_side if path in changed)
            inline = (changed[path] for path in self._parts.with_inline_tests if path in changed)
            return {file.path: file.new for file in wanted} | {
                file.path: self._keeping_tests(file, file.old) for file in inline
            }

        return await self._commit("the tests without the fix", self._anchor, tests)

    async def without_fix_of(self, finding: FindingToFix, others: Sequence[FindingToFix]) -> str:
        """Return a commit of the fixed code with the edits undone that lie at this finding."""

        def undone(changed: dict[str, DiffEntry]) -> TreeEdits:
            cited = {place.path for place in finding.places} - set(self._parts.test_side)
            entries = {}
            for path in cited & changed.keys():
                file = changed[path]
                entry, whole = self._undo(path, file, finding, others), file.new
                if path in self._parts.with_inline_tests:
                    entry, whole = (self._keeping_tests(file, one) for one in (entry, whole))
                if entry != whole:
                    entries[file.path] = entry
            return entries

        return await self._commit(
            f"the fix without that of {finding.finding_id}", self._head, undone
        )

    async def without_fix_behind(self, finding: FindingToFix) -> str:
        """Return a commit of the fixed code, less its edits of uncited files that this one uses."""
        ctx = self._ctx

        def undone(changed: dict[str, DiffEntry]) -> TreeEdits:
            lines = []
            for place in finding.places:
                text, at = ctx.repository.file_at(self._anchor, place.path) or "", place.line or 1
                lines += text.splitlines()[max(at - 1 - _AROUND, 0) : at + _AROUND]
            return {
                changed[path].path: changed[path].old
                for path in (changed.keys() & self._parts.fix_files) - set(self._parts.cited)
                if is_used_in(lines, path, ctx.repository.file_at(self._anchor, path) or "")
            }

        return await self._commit(
            f"the fix without what {finding.finding_id} uses", self._head, undone
        )

    async def clean_up(self) -> None:
        ctx = self._ctx
        for commit, folder in self._folders.items():
            await ctx.release(folder, commit)

        def delete_branches(_key: str) -> None:
            for commit in self._made:
                git(ctx.repository.top, "update-ref", "-d", self._ref_of(commit))

        name = f"removal of the trial branches of {self._head}"
        await ctx.kernel.effect(name, delete_branches, inputs=ctx.kernel.generation)

    def _keeping_tests(self, file: DiffEntry, code: TreeEntry | None) -> TreeEntry:
        """Return the `code` of a Rust file with the test module that the fix gave it."""
        repository = self._ctx.repository
        texts = (b"".join(partial_commits.lines_of(repository, e) or []) for e in (code, file.new))
        return partial_commits.with_content(repository, file, with_tests_of(*texts))

    def _undo(
        self, path: str, file: DiffEntry, finding: FindingToFix, others: Sequence[FindingToFix]
    ) -> TreeEntry | None:
        """Return a file without the edits that lie at `finding`. Those at `others` stay."""
        repository = self._ctx.repository
        own = [place.line or 1 for place in finding.places if place.path == path]
        theirs = [p.line or 1 for other in others for p in other.places if p.path == path]
        old, new = (partial_commits.lines_of(repository, entry) for entry in (file.old, file.new))
        if not theirs or old is None or new is None:
            return file.old
        content = b"".join(without_edits_near(old, new, own, theirs))
        return partial_commits.with_content(repository, file, content)

    async def _commit(
        self, what: str, parent: str, choose: Callable[[dict[str, DiffEntry]], TreeEdits]
    ) -> str:
        """Commit the chosen files on `parent`, which is itself returned if there are none."""
        ctx = self._ctx

        def make(_key: str) -> str:
            files = choose(partial_commits.changed_files(ctx.repository, self._anchor, self._head))
            if not files:
                return parent
            commit = partial_commits.commit_on(ctx.repository, parent, files, _MESSAGE)
            # A worktree whose commit is on no branch counts as unsaved work, and would be kept.
            git(ctx.repository.top, "update-ref", self._ref_of(commit), commit)
            return commit

        name = f"commit of {self._head}: {what}"
        commit = await ctx.shared.effect(name, make, returns=str, inputs=ctx.kernel.generation)
        self._made |= {commit} - {parent}
        return commit

    def _ref_of(self, commit: str) -> str:
        return f"refs/heads/{self._ctx.place.branch}-proof-{commit[:10]}"
