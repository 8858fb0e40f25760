"""Finding the change that a run has made, and showing it as a patch."""

import mmap
import os
import re
import shlex
from dataclasses import dataclass, field

from okstra.contracts.base import RunStatus, Status
from okstra.contracts.isolation import TaskPlace
from okstra.contracts.receipt import Winner
from okstra.git.command import git, git_bytes
from okstra.git.repository import Repository
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run, list_runs
from okstra.journal.selection import name_one_job
from okstra.journal.state import RunState, WorkflowState
from okstra.util.errors import BadInput
from okstra.util.text import join_limited, quoted

_WRITES = re.compile(rb'"changes": ?"commit"|"anchor": ?"')
"""What the journal of a run holds if it has a worktree job that may write, or a task's branch."""
_DIFF = (
    *("-c", "diff.suppressBlankEmpty=false", "diff-tree", "-r", "--find-renames"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules=none"),
)
"""`diff-tree` is used because it ignores the user's settings for prefixes, context and tools."""


@dataclass(slots=True)
class RunChange:
    """The change that a run has made: the difference between two commits."""

    repo: Repository
    layout: RunLayout
    branch: str
    anchor: str
    head: str
    outcome: str
    """`passed`, `conditional`, `failed` or `unfinished`. A batch's job is `completed` at best."""
    worker: str | None = None
    """The job that made it, if the run is a batch."""
    places: list[TaskPlace] = field(default_factory=list)
    """The task's place, and that of each later pass of `fix --until-clean`."""
    report_digest: str | None = None
    stages_done: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> str:
        """The arguments that name this change on a command line."""
        return shlex.join([self.layout.run_id, *(["--worker", self.worker] if self.worker else [])])

    def patch(self, *, binary: bool = True) -> bytes:
        """Return a patch for `git apply`. Without `binary`, a binary file is only named."""
        return self._diff("--patch", *["--binary"] * binary)

    def stat(self) -> bytes:
        return self._diff("--stat", "--summary")

    def files(self) -> list[dict[str, str | int | None]]:
        """List each file with its counts of lines, which are None if it is binary."""
        fields, files = iter(self._diff("--numstat", "-z").split(b"\0")[:-1]), []
        for entry in fields:
            added, removed, name = entry.split(b"\t", 2)
            old_path = None if name else self.repo.project_path(next(fields))
            files.append(
                {
                    "path": self.repo.project_path(name or next(fields)),
                    "oldPath": old_path,
                    "added": int(added) if added.isdigit() else None,
                    "removed": int(removed) if removed.isdigit() else None,
                }
            )
        return files

    def _diff(self, *options: str) -> bytes:
        return git_bytes(self.repo.top, *_DIFF, *options, self.anchor, self.head)


def find_change(
    run: str | None = None,
    *,
    worker: str | None = None,
    project_root: str | os.PathLike[str] | None = None,
) -> RunChange:
    """Find the change of a run: by default, of the newest fix, implementation or worktree job.

    `worker` names one job of a batch. Raises `BadInput` if there is no such change.
    """
    root = find_project_root(project_root)
    if run is not None:
        layout = find_run(root, run)
        if layout.root != root:  # Otherwise a worker in its worktree would reach the checkout.
            there = shlex.quote(str(layout.root))
            raise BadInput(
                f"{layout.run_id} is a run of another folder. Add --project-root {there}"
            )
        if change := _change_of(layout, worker, is_named=True):
            return change
        what = f"worktree job {quoted(worker)} that made a change" if worker else "change"
        raise BadInput(
            f"{layout.run_id} has no {what}. A fix, an implementation or a job in a worktree "
            "makes one, and `okstra status --all` lists the runs"
        )
    for layout in filter(_may_have_change, reversed(list_runs(root))):
        if change := _change_of(layout, worker, is_named=False):
            return change
    if worker:
        raise BadInput(f"no worktree job named {quoted(worker)} has made a change in {root}")
    raise BadInput(
        f"no run in {root} has made a change. Start with `okstra fix` or `okstra implement`"
    )


def _may_have_change(layout: RunLayout) -> bool:
    """Rule a run out by a search of its journal, which is far quicker than reading its events."""
    with (
        layout.journal.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as journal,
    ):
        return _WRITES.search(journal) is not None


def _change_of(layout: RunLayout, worker: str | None, *, is_named: bool) -> RunChange | None:
    with JournalReader(layout) as journal:
        is_running = journal.catch_up()
    state, workflow = journal.state, journal.state.workflow
    if workflow and workflow.spec.closing and not is_named:
        return None  # A final verification makes no change, though it is about one.
    if workflow and (workflow.spec.implementation or workflow.spec.closing):
        return None if worker else _change_of_task(layout, workflow, is_running=is_running)
    return _change_of_batch(layout, state, worker)


def _change_of_task(layout: RunLayout, workflow: WorkflowState, *, is_running: bool) -> RunChange:
    spec, result = workflow.spec.implementation or workflow.spec.closing, workflow.upshot
    assert spec, "only an implementation or its closing steps have a task"
    repo, places = Repository.of(layout.root), [spec.place]
    while claim := workflow.facts.get(f"branch of pass-{len(places) + 1}"):
        places.append(TaskPlace.model_validate(claim.value))
    has_ended = workflow.outcome in (RunStatus.COMPLETED, RunStatus.FAILED) and not is_running
    proven = result.head_commit if has_ended else None
    outcome = (result.outcome or "failed") if has_ended else "unfinished"
    # A pass that starts at the proven commit has added nothing to it.
    place = next((one for one in places[:0:-1] if one.anchor != proven), spec.place)
    tips = branch_tips(repo, place.branch)
    head = proven or tips.get(place.branch, place.anchor)
    change = RunChange(repo, layout, place.branch, spec.place.anchor, head, outcome, places=places)
    _check_branch(change, tips.get(place.branch))
    if proven:
        change.report_digest, change.stages_done = workflow.report_digest, result.stages_done or []
    if workflow.revised_goal:
        change.outcome = "unfinished"
    if change.outcome in ("failed", "unfinished") and workflow.spec.implementation:
        _add_unmerged_work(change, _without_losers(tips, place.branch, workflow))
    return change


def _without_losers(tips: dict[str, str], task: str, workflow: WorkflowState) -> dict[str, str]:
    """Drop the branches of the candidates that lost their stage."""

    def has_lost(branch: str) -> bool:
        named = re.fullmatch(r"-(s[0-9]+)-c([0-9]+)", branch.removeprefix(task))
        decision = workflow.facts.get(f"winner of {named[1]}") if named else None
        return bool(
            named and decision and Winner.model_validate(decision.value).number != int(named[2])
        )

    return {branch: tip for branch, tip in tips.items() if not has_lost(branch)}


def _add_unmerged_work(change: RunChange, tips: dict[str, str]) -> None:
    """Take in the work of a stage that did not pass, which is not on the task's branch."""
    repo, task = change.repo, change.branch
    unmerged = {
        branch: tip
        for branch, tip in tips.items()
        if stage_of(branch, task) is not None and not repo.is_ancestor(tip, change.head)
    }
    match list(unmerged.items()):
        case [(branch, tip)] if repo.is_ancestor(change.head, tip):
            change.branch, change.head = branch, tip
            change.notes.append(f"This includes the work on {branch}, which has not passed.")
        case [_, *_]:
            change.notes.append(
                f"This leaves out the work on {join_limited(unmerged)}, which is not in {task}."
            )


def _change_of_batch(layout: RunLayout, state: RunState, worker: str | None) -> RunChange | None:
    """Find the one branch that the run's jobs have changed. A follow-up shares its job's branch."""
    by_branch: dict[str, list[str]] = {}
    for job in state.jobs.values():
        if (where := job.plan.isolation) and where.branch and where.changes == "commit":
            if worker and job.plan.group == worker:
                raise BadInput(name_one_job(worker, job.id))
            by_branch.setdefault(where.branch, []).append(job.id)
    changes = [
        change
        for branch, names in by_branch.items()
        if worker in (None, *names) and (change := _change_of_jobs(layout, state, branch, names))
    ]
    if len(changes) > 1:
        raise BadInput(
            f"several jobs of {layout.run_id} have a change: "
            f"{join_limited([change.worker or '' for change in changes])}. "
            f"Name one, as in `okstra diff {changes[0].arguments}`"
        )
    return changes[0] if changes else None


def _change_of_jobs(
    layout: RunLayout, state: RunState, branch: str, names: list[str]
) -> RunChange | None:
    jobs = [state.jobs[name] for name in names]
    first = jobs[0]
    while first.plan.base_on and first.attempt:  # Its change needs the work that it builds on.
        first = state.jobs[first.plan.base_on]
        first = first.conversation.members[0] if first.conversation else first
    assert first.plan.isolation, "only a job in a worktree has a branch"
    anchor = first.plan.isolation.base
    jobs.sort(key=lambda job: job.started_seq)
    head = next((job.audit.commit for job in reversed(jobs) if job.audit), anchor)
    is_open = any(job.is_open for job in jobs)
    if head == anchor and not is_open:
        return None
    is_completed = all(job.last_successor.status is Status.COMPLETED for job in jobs)
    outcome = "unfinished" if is_open else "completed" if is_completed else "failed"
    repo = Repository.of(layout.root)
    change = RunChange(repo, layout, branch, anchor, head, outcome, worker=names[0])
    _check_branch(change, repo.tip(branch))
    return change


def _check_branch(change: RunChange, tip: str | None) -> None:
    if tip == change.head:
        return
    if not change.repo.has_commit(change.head):
        raise BadInput(
            f"the change of {change.layout.run_id} is gone: the repository no longer has the "
            f"commit {change.head[:10]} of {change.branch}. Fetch that branch, or do the work again"
        )
    if tip:
        change.notes.append(
            f"{change.branch} has moved to {tip[:10]} since the run ended. This is the change as "
            f"the run left it. `git diff {change.head[:10]} {tip[:10]}` prints the rest, as a "
            "patch for `git apply`."
        )


def branch_tips(repo: Repository, task_branch: str) -> dict[str, str]:
    """Return the commit of a task's branch, and of the branches that are named after it."""
    patterns = (f"refs/heads/{task_branch}", f"refs/heads/{task_branch}-s*")
    listing = git(repo.top, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *patterns)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def stage_of(branch: str, task_branch: str) -> int | None:
    """Return the number of the stage that a branch is for, if it is a stage's branch."""
    match = re.fullmatch(re.escape(task_branch) + r"-s([0-9]+)(?!.*-kept-[0-9]+$)(-.+)?", branch)
    return int(match[1]) if match else None
