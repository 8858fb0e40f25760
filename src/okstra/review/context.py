"""What the steps of a review share: where the code is, and how a worker's job is made."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from okstra.contracts.base import Model, Status
from okstra.contracts.batch import Route, ThrowawayCopy
from okstra.contracts.convergence import DispatchResult
from okstra.contracts.coverage import ChangedFile
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.translation import TRANSLATOR_DUTY
from okstra.contracts.workflow_spec import Change, RosterMember
from okstra.git import copies, snapshots
from okstra.git.command import GitError
from okstra.git.tree_diff import TreeDiff
from okstra.journal.layout import attempt_name, stored_path
from okstra.journal.state import JobState
from okstra.providers import conventions
from okstra.providers.analysers import WHOLE_PROJECT
from okstra.providers.frame import with_headers
from okstra.providers.registry import provider_named
from okstra.review.changes import folders_of
from okstra.review.duties import dispatch_kind_of
from okstra.review.prompts.bodies import Brief, ChangeView, ShellAccess
from okstra.review.rules.carrying import bears_on
from okstra.review.rules.diff_parts import as_block
from okstra.supervisor.attempt_files import read_answer
from okstra.util import log
from okstra.util.errors import OkstraError
from okstra.util.threads import in_thread
from okstra.workflow.calls import Call
from okstra.workflow.context import Context
from okstra.workflow.jobs import JobResult, JobSetup

Job = Call[JobResult[str]]
"""A worker's job, which starts when it is given to `ReviewContext.run`."""

_EXAMINING = ("analysis", "critic", "reverify")
_HAVE_WHOLE_RULES = ("plan", "plan-repair", "replan", "plan-verify")
"""The duties whose prompts have a section of their own for `reviewRules`, never shortened."""


class ReviewContext:
    """The code that a review's workers examine, and the means to give them jobs.

    `kernel` is the workflow's `Context`, through which every step and job is journaled.
    """

    def __init__(self, kernel: Context) -> None:
        self.kernel, self.layout, self.spec = kernel, kernel.layout, kernel.spec
        spec, change = self.spec, self.spec.change
        view = _overview(change) if change else None
        self.has_shell = bool(spec.tools and spec.tools.access == "shell")
        """Whether the agents that examine the code can run it, each in a copy of its own."""
        self._frozen: list[FrozenTree | None] = [change.frozen] if change else []
        changed = set(change.paths) if change else None
        self.brief = Brief(
            spec.task_type,
            spec.task,
            spec.language,
            view,
            spec.reproduce,
            shell=ShellAccess.of(spec.tools) if self.has_shell else None,
            reserved=conventions.room_for(spec.conventions),
            dismissed=[placed for placed in spec.dismissals if bears_on(placed, changed)],
        )
        self.parts = range(1, 1 + max(1, change.part_count if change else 1))
        self.packet_path = stored_path(self.layout.root, self.layout.packet)
        self._snapshot = self.layout.checkouts / "review"
        self.code = self._snapshot / change.frozen.prefix if change else self.layout.root

    @property
    def has_nothing_to_examine(self) -> bool:
        """Whether this is a review whose files are all excluded. Other task types go on anyway."""
        spec = self.spec
        files = spec.change.files if spec.change else []
        if spec.since_last:  # What no worker can read comes back each time, and is no change.
            return not any(file.parts or (file.analysers and not file.excluded) for file in files)
        is_review = bool(files) and not (spec.planning or spec.closing)
        return is_review and all(file.excluded for file in files)

    @property
    def own_roots_pattern(self) -> str:
        """A regular expression for the project root in any worker's own copy."""
        prefix = "".join(tree.prefix for tree in self._frozen if tree)
        return f"{re.escape(str(copies.own_copies_folder(self.layout)))}/[^/]+/{re.escape(prefix)}"

    async def frozen_tree(self) -> FrozenTree | None:
        """The snapshot to copy the code from, taken on first need. Returns None outside git."""
        root, store = self.layout.root, self.layout.frozen_store

        def freeze() -> list[FrozenTree]:
            is_in_git = False
            with log.suppress(GitError):  # A question needs no git: its files are just copied.
                is_in_git = snapshots.is_repository(root)
            if not is_in_git:
                return []
            snapshots.refuse_huge_files(root)
            return [snapshots.freeze(root, store)]

        if not self._frozen:
            trees = await self.kernel.step(
                "frozen code", freeze, returns=list[FrozenTree], inputs=None
            )
            self._frozen = [next(iter(trees), None)]
        return self._frozen[0]

    def prepare_code(self) -> Path:
        """The folder that workers read. For a review it is a frozen copy, made on first need."""
        change, layout = self.spec.change, self.layout
        if change and not layout.review_is_ready.exists():
            copies.check_out(layout.root, layout.frozen_store, change.frozen, self._snapshot)
            layout.review_is_ready.touch()
        return self.code

    def brief_of_part(self, part: int) -> Brief:
        """The brief with that part's diff. It blocks, so call it only in a prompt's body."""
        change = self.spec.change
        if not (change and change.part_count):
            return self.brief
        diff = snapshots.part_file(self.layout.frozen_store, part).read_text("utf-8")
        view = ChangeView.of_part(
            change.files, diff, part, change.part_count, change.commit_messages
        )
        return replace(self.brief, change=view)

    @cached_property
    def diff(self) -> TreeDiff:
        """The diff under review. A replay has no git, so use it only in a step or a prompt."""
        root, change = self.layout.root, self.spec.change
        if change is None:
            raise OkstraError("a question has no diff")
        variables = snapshots.using_store(root, self.layout.frozen_store)
        return TreeDiff(root, change.frozen, variables, whole=self.spec.closing is not None)

    def close(self) -> None:
        if diff := vars(self).pop("diff", None):
            diff.close()

    def job(
        self,
        member: RosterMember,
        duty: str,
        expects: Expectation,
        body: Callable[[], str],
        *,
        inputs: object = None,
        suffix: str = "",
    ) -> Job:
        """A job for one worker, to be given to `run`. `body` is called only if the job is new."""
        spec, name = self.spec, member.worker_id + suffix
        cwd = stored_path(self.layout.root, self.code)
        has_shell = self.has_shell and duty in _EXAMINING and not member.is_analyser
        if copy := self._own_copy(member, name, has_shell=has_shell):
            cwd = str(Path(copy.folder, copy.tree.prefix if copy.tree else ""))

        def prompt() -> str:
            text = body()
            text = text if member.is_analyser else self._conventions_for(duty, text) + text
            return with_headers(text, str(self.layout.folder(cwd)), member.model)

        variants = None
        if spec.change and member.is_analyser and member.provider not in spec.providers:
            variants = {str(Route(member.provider, member.model)): WHOLE_PROJECT}
        return self.kernel.ask(
            name,
            prompt,
            provider=member.provider,
            model=member.model,
            access="read",
            mcp_servers={} if member.is_analyser else None,
            role=member.worker_id,
            duty_id=duty,
            dispatch_kind=dispatch_kind_of(duty),
            retries=0 if member.is_analyser else 1,
            # The prompt is no input, so that a later release may reword it.
            inputs=[spec.task, inputs],
            setup=JobSetup(
                prepare=self.prepare_code,
                cwd=cwd,
                throwaway=copy,
                has_shell=has_shell,
                in_own_checkout=bool(spec.change or copy),
                variants=variants,
                expects=expects,
            ),
        )

    def _conventions_for(self, duty: str, body: str) -> str:
        spec = self.spec
        if spec.conventions is None or duty in ("report-writer", "compare", TRANSLATOR_DUTY):
            return ""
        files = spec.conventions.files
        if spec.change:
            return conventions.section(files, folders_of(spec.change.files), judges=True)
        if duty in _HAVE_WHOLE_RULES:
            files = [file for file in files if not file.is_review_rule]
        return conventions.section(files, conventions.named_in(body))

    def _own_copy(
        self, member: RosterMember, name: str, *, has_shell: bool
    ) -> ThrowawayCopy | None:
        """Return a worker's own copy of the code, if it needs one.

        It does if it runs commands, or if its CLI would load instructions that the change holds.
        """
        change = self.spec.change
        provider = provider_named(member.provider, self.spec.providers.get(member.provider))
        is_exposed = bool(change and change.has_instructions and provider.loads_instructions)
        if not (has_shell or is_exposed):
            return None
        [tree] = self._frozen
        return copies.own_copy(self.layout, name, tree, without_instructions=is_exposed)

    async def run(self, jobs: Sequence[Job]) -> list[JobState]:
        """Run the jobs as one round. One that has run already is not run again."""
        return [result.job for result in await self.kernel.gather(jobs)]

    async def answers_of(self, job: JobState) -> dict[str, str]:
        """What each of its attempts answered, by path, the latest last."""
        result = self.layout.worker(job.id).result
        paths = [*(attempt_name(result, number) for number in range(1, job.attempt)), result]
        answers = await in_thread(
            lambda: {path: read_answer(self.layout.root / path) for path in paths}
        )
        return {path: text for path, text in answers.items() if text}

    async def write_state_file(self, name: str, document: Model) -> None:
        """Write one of the documents in the run's `state` folder."""
        text = await in_thread(lambda: document.model_dump_json(indent=1))
        await self.kernel.write_artifact(self.layout.state_file(name), text + "\n")


def _overview(change: Change) -> ChangeView:
    """The changed files with no diff. A run of workflow version 1 has one diff for every prompt."""
    if change.files:
        return ChangeView(commit_messages=change.commit_messages, elsewhere=change.files)
    rest = [ChangedFile(path=path) for path in change.lines] if change.diff_is_cut else []
    return ChangeView(as_block(change.diff), elsewhere=rest)


def dispatch_result(
    member: RosterMember, jobs: Sequence[JobState], *, has_votes: bool
) -> DispatchResult:
    """Sum up one voter's jobs. If any vote could be read, the voter counts as completed."""
    status = Status.COMPLETED if has_votes else jobs[0].status
    durations = (job.usage.duration_ms for job in jobs if job.usage)
    known = [duration for duration in durations if duration is not None]
    return DispatchResult(
        worker=member.worker_id, status=status.value, duration_ms=sum(known) if known else None
    )
