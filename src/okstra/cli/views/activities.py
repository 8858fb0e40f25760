"""Naming a run's jobs by who does what, since the ids that okstra gives them mean little."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from okstra.journal.state import BatchState, JobState, RunState
from okstra.util.text import join_limited, one_line, pluralize

if TYPE_CHECKING:
    from okstra.contracts.workflow_spec import WorkflowSpec


class _Duty(NamedTuple):
    noun: str
    heading: str
    """It may hold {who} and {count}, which counts the job's items in units of `item`."""
    item: str = ""


_DUTIES = {
    "analysis": _Duty("analysis", "Examining the project with {who}"),
    "reverify": _Duty("vote", "Voting on {count}", "finding"),
    "critic": _Duty("search for gaps", "Looking for what was missed"),
    "compare": _Duty("comparison", "Comparing the findings with earlier ones"),
    "reproduce": _Duty("reproduction", "Trying to reproduce the findings"),
    "report-writer": _Duty("conclusion", "Writing the conclusion"),
    "translate": _Duty("translation", "Translating the report"),
    "plan": _Duty("plan", "Writing the plan with {who}"),
    "replan": _Duty("new plan", "Planning again, with your answers"),
    "plan-repair": _Duty("repair of the plan", "Repairing the plan"),
    "plan-verify": _Duty("check of the plan", "Checking {count} of the plan", "point"),
    "scout": _Duty("look at the code", "Looking at the code first, with {who}"),
    "implement": _Duty("change", "Making the change with {who}"),
    "fix": _Duty("another try", "Fixing what failed, with {who}"),
    "review": _Duty("review", "Reviewing the change with {who}"),
    "vote": _Duty("vote", "Voting on the best candidate"),
    "check": _Duty("check", "Running the checks"),
    "conformance": _Duty("check", "Running the plan's own checks"),
    "canary": _Duty("test of a check", "Testing that the checks notice a broken change"),
}
_ANALYSES = {
    "ask": "Asking {who}",
    "implementation-planning": "Studying the task with {who}",
    "implementation": "Reviewing the result with {who}",
    "final-verification": "Verifying the change with {who}",
}
CHECKS = ("check", "conformance")
"""The duties whose jobs complete whatever their exit code, which is the verdict."""
_STAGE = re.compile(r"(?:^|-)s(\d+)-")
_PART = re.compile(r"-part-(\d+)")
_PASS = re.compile(r"(?:pass|review)-(\d+)-")
_CANDIDATE_FOLDER = re.compile(r"-s\d+-c(\d+)$")
_PROOF_FOLDER = re.compile(r"-proof-\d+-[0-9a-f]+$")
_PROVING = "Proving the fix: its tests should fail where it is left out"
_COMMAND_WIDTH = 60


class JobName(NamedTuple):
    """Who does a job, and what for. A user's own job goes by its item, or else by its id."""

    who: str
    what: str = ""

    def __str__(self) -> str:
        return f"{self.who} ({self.what})" if self.what else self.who


def is_okstras_own(state: RunState, job: JobState) -> bool:
    """Whether one of okstra's workflows has made the job, and so its id."""
    is_built_in = state.workflow and not state.workflow.spec.function
    return bool(is_built_in and job.plan.step and job.plan.duty_id in _DUTIES)


def job_name(state: RunState, job: JobState) -> JobName:
    plan = job.plan
    if not is_okstras_own(state, job):
        if item := one_line(plan.item or "", _COMMAND_WIDTH):
            return JobName(item, (plan.group or "") if len(state.groups) > 1 else "")
        return JobName(job.id)
    what = _DUTIES[plan.duty_id or ""].noun
    if _is_a_proof(job):
        what = "proof of the fix"
    elif plan.duty_id in CHECKS and job.exit_code:
        what = "failed check"
    if part := _PART.search(job.id):
        what += f", part {part[1]}"
    what = ", ".join([what, *_place_of(state, job)])
    # A command's own text comes last, after the shell and any sandbox.
    who = f"`{one_line(plan.command[-1], _COMMAND_WIDTH)}`" if plan.command else str(job.route)
    return JobName(who, what)


def job_names(state: RunState, ids: Iterable[str]) -> dict[str, JobName]:
    """The names of those among these jobs whose ids okstra has made."""
    jobs = (state.jobs[id_] for id_ in ids)
    return {job.id: job_name(state, job) for job in jobs if is_okstras_own(state, job)}


def heading(state: RunState, batch: BatchState) -> str:
    """Say what a batch does, such as "Voting on 12 findings"."""
    jobs = batch.jobs
    if not (state.workflow and jobs and is_okstras_own(state, jobs[0])):
        if len(jobs) == 1:
            return f"Running {job_name(state, jobs[0])}"
        limit = batch.plan.concurrency
        at_a_time = f", {limit:,} at a time" * (limit < len(jobs))
        return f"Running {pluralize(len(jobs), 'job')}{at_a_time}"
    by_duty: dict[str, list[JobState]] = {}
    for job in jobs:
        if is_okstras_own(state, job):
            by_duty.setdefault(job.plan.duty_id or "", []).append(job)
    first, *others = (_doing(state.workflow.spec, *duty) for duty in by_duty.items())
    text = ", and ".join([first, *(other[0].lower() + other[1:] for other in others)])
    places = [_place_of(state, job) for job in jobs]
    shared = ", ".join(part for part in places[0] if all(part in other for other in places))
    return f"{shared.capitalize()}: {text}" if shared else text


def _doing(spec: "WorkflowSpec", duty: str, jobs: Sequence[JobState]) -> str:
    _, text, item = _DUTIES[duty]
    if duty == "analysis" and spec.change and spec.task_type not in _ANALYSES:
        text = f"Reviewing {pluralize(len(spec.change.paths), 'file')} with {{who}}"
    elif duty == "analysis":
        text = _ANALYSES.get(spec.task_type, text)
    elif all(map(_is_a_proof, jobs)):
        text = _PROVING
    elif duty == "check" and (work := spec.implementation):
        bases = {job.plan.isolation.base for job in jobs if job.plan.isolation}
        text += " before the change" * (bases == {work.place.anchor})
    items = {id_ for job in jobs if job.plan.expects for id_ in job.plan.expects.items}
    who = join_limited(dict.fromkeys(str(job.routes[0]) for job in jobs if job.routes))
    return text.format(who=who, count=pluralize(len(items), item))


def _place_of(state: RunState, job: JobState) -> list[str]:
    """Which pass, stage and candidate a job is for, of those that the run has several of."""
    if not (work := state.workflow and state.workflow.spec.implementation):
        return []
    parts = []
    if has_passes(state):
        parts.append(f"pass {found[1] if (found := _PASS.match(job.id)) else 1}")
    if work.plan and (found := _STAGE.search(job.id)):
        parts.append(f"stage {found[1]}")
    if candidate := candidate_of(job):
        parts.append(f"candidate {candidate}")
    return parts


def has_passes(state: RunState) -> bool:
    """Whether the run is a `fix --until-clean`."""
    work = state.workflow and state.workflow.spec.implementation
    return bool(work and work.fix and work.fix.until_clean)


def candidate_of(job: JobState) -> str | None:
    """The number of the competing candidate in whose worktree a job runs."""
    found = job.plan.isolation and _CANDIDATE_FOLDER.search(job.plan.isolation.folder)
    return found[1] if found else None


def _is_a_proof(job: JobState) -> bool:
    return bool(job.plan.isolation and _PROOF_FOLDER.search(job.plan.isolation.folder))
