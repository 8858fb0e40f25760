"""`resume --provider`: which jobs move to another provider, and whether it can take them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.base import Status
from okstra.contracts.batch import Route
from okstra.contracts.workflow_spec import RosterMember
from okstra.intake import readiness
from okstra.intake.config import load_settings
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.providers.registry import provider_named, provider_of
from okstra.supervisor.worker_env import path_with_extras
from okstra.util.errors import BadInput, Fault
from okstra.util.text import join_limited
from okstra.workflow.roster import RosterBuilder

_FLAG = "--provider"


class Move:
    """A request to give what is left of a run to another provider."""

    def __init__(self, layout: RunLayout, name: str) -> None:
        """`name` is `provider[:model]`. Raises `BadInput` if that is no agent."""
        settings = load_settings(layout.root)
        builder = RosterBuilder(settings)
        member = builder.agent(name, "provider", [])
        if member is None or builder.faults:
            empty = Fault("expected provider[:model]", key=_FLAG)
            raise BadInput.listing("resume", builder.faults or [empty])
        self._layout, self._to = layout, member
        self._route = Route(member.provider, member.model)
        self._definition = settings.providers.get(member.provider)
        self._provider = provider_named(member.provider, self._definition)
        self._has_sandbox = False
        """`check` finds this out, if any job of the run can do with or without a shell."""

    def check(self, state: RunState, requeued: Sequence[JobState]) -> list[str]:
        """Raise `BadInput` unless the provider can take the jobs. Return notes for the user.

        It runs short commands, so call it outside the journal's lock.
        """
        jobs = self._jobs(state, requeued)
        if faults := [Fault(text, key=_FLAG) for text in self._obstacles(jobs)]:
            raise BadInput.listing("resume", faults)
        if not jobs:
            return [f"no agent's job is left to move to {self._route}"]
        name, notes = self._to.provider, []
        if with_args := [job.id for job in jobs if job.plan.args and job.plan.provider != name]:
            notes.append(f"{name} is not given the `args` of {join_limited(with_args)}")
        if any(job.plan.shell_limit and job.plan.sandbox for job in state.jobs.values()):
            fault = readiness.shell_fault(self._provider)
            self._has_sandbox = fault is None
            access = f"no shell ({fault.cause})" if fault else "a shell, in its sandbox"
            notes.append(f"where the run gives a shell, {name} has {access}")
        return notes

    def event(
        self, state: RunState, requeued: Sequence[JobState], *, is_live: bool
    ) -> ev.JobsMoved | None:
        """`is_live` says that the run has a supervisor, whose running jobs stay where they are."""
        # The steps of okstra's own workflows depend on who answers, so they must be taken anew.
        if is_live and state.workflow and state.workflow.spec.function is None:
            raise BadInput(
                f"{self._layout.run_id} still has a supervisor, and a task cannot change a "
                f"provider in mid-step; interrupt it with `kill {state.supervisor_pid}` first"
            )
        jobs = self._jobs(state, requeued)
        # A job that is queued again starts from its first route, so that one is replaced too.
        routes = {str(route) for job in jobs if job.plan.step for route in job.routes[:1]}
        routes |= {str(job.route) for job in jobs if job.plan.step}
        if self._definition is None:  # Otherwise the later steps need the definition as it is now.
            routes.discard(str(self._route))
        moved = [job.id for job in jobs if not (is_live and job.status is Status.IN_PROGRESS)]
        if not (moved or routes):
            return None
        return ev.JobsMoved(
            to=self._to,
            definition=self._definition,
            worker_ids=moved,
            routes=sorted(routes),
            has_sandbox=self._has_sandbox,
        )

    def _jobs(self, state: RunState, requeued: Sequence[JobState]) -> list[JobState]:
        unfinished = [job for job in state.jobs.values() if job.batch and job.is_open]
        left = [job for job in (*unfinished, *requeued) if _is_agent_job(job)]
        # A workflow has chosen its providers to differ, so only the limited ones are replaced.
        limited = {job.route for job in left if job.hold or job.route in state.holds}
        limited |= state.pauses.keys()
        return [job for job in left if not (job.plan.step and limited) or job.route in limited]

    def _obstacles(self, jobs: Sequence[JobState]) -> Iterator[str]:
        name, provider = self._to.provider, self._provider
        plans = {job: job.plan.as_run_by(name) for job in jobs}
        confined = [job for job, plan in plans.items() if plan.access == "shell" and plan.sandbox]
        if confined and not provider.has_sandbox:
            yield f"{name} has no sandbox for the commands of {_ids(confined)}"
        elif unreachable := [job for job in jobs if not self._reaches_servers_of(job)]:
            yield f"{name} cannot be given the MCP servers of {_ids(unreachable)}"
        elif any(job.plan.backend != "ray" for job in jobs):  # A node has programs of its own.
            yield from self._local_obstacles(needs_sandbox=bool(confined))

    def _reaches_servers_of(self, job: JobState) -> bool:
        if not job.plan.mcp_server_names:
            return True
        servers = Environments(self._layout).servers_of(job.plan).values()
        transports = self._provider.mcp_transports
        needs_sse = any(server.transport == "sse" for server in servers)
        return bool(transports) and ("sse" in transports or not needs_sse)

    def _local_obstacles(self, *, needs_sandbox: bool) -> Iterator[str]:
        name, provider = self._to.provider, self._provider
        program = readiness.program_of(provider)
        place = str(Path(self._layout.root, program)) if os.sep in program else program
        if not shutil.which(place, path=path_with_extras({**os.environ, **provider.own_env})):
            yield f"{name} is not installed: there is no program {program}"
        elif readiness.is_logged_in(provider) is False:
            yield f"{name} is not logged in"
        elif needs_sandbox and (fault := readiness.shell_fault(provider)):
            yield f"{name} cannot take the jobs: {fault}"


def as_moved(state: RunState, member: RosterMember) -> RosterMember:
    """The member with the provider and the family that have taken over its work, if any has."""
    move = state.moves.get(Route(member.provider, member.model))
    return move.to.model_copy(update={"worker_id": member.worker_id}) if move else member


def _is_agent_job(job: JobState) -> bool:
    provider = provider_of(job)
    return provider is not None and not provider.is_analyser


def _ids(jobs: Sequence[JobState]) -> str:
    return join_limited([job.id for job in jobs], 5)
