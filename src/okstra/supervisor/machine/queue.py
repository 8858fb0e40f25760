"""One process's side of the machine's queue: taking a turn, holding a claim and giving it back."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

import anyio

from okstra.contracts.machine import Claimant, MachineClaim
from okstra.intake.config import PROJECT_FILE
from okstra.journal.project import okstra_home, qualified_id
from okstra.supervisor.machine.board import LOOK_AGAIN_SECONDS, Board
from okstra.supervisor.machine.limits import ConfiguredLimits
from okstra.supervisor.machine.rules import Entry, Obstacle, obstacle_to
from okstra.supervisor.worker_env import CLAIMS_VARIABLE, enclosing_claims
from okstra.util import log
from okstra.util.errors import describe_os_error
from okstra.util.text import join_limited, one_line

_THIS_RUN = "this run"


Need = tuple[str | None, Path | None, tuple[str, ...]]
"""What a job needs of the machine: a place of this provider, and this folder to write in. Last come
the claims that it may borrow, because their worker has added it to the run."""


class MachineQueue:
    """The claims of one supervisor or lone worker. Jobs with the same need share one ticket."""

    def __init__(
        self, run_id: str | None, root: Path, workers_lock: Path, warn: Callable[[str], None]
    ) -> None:
        home, self._warn = okstra_home(), warn
        self._own = Claimant(
            run_id=run_id,
            project_root=str(root),
            pid=os.getpid(),
            workers_lock=str(workers_lock),
            inside=enclosing_claims(),
        )
        self._board = Board(home / "machine", self._own)
        self._users_limits = ConfiguredLimits(home / "config.json", warn, if_unknown=1)
        self._projects_limits = ConfiguredLimits(root / PROJECT_FILE, warn, if_unknown=None)
        self._tickets: dict[Need, MachineClaim] = {}
        self._numbers = count(1)
        self._has_warned = False

    def take(self, need: Need) -> MachineClaim | str | None:
        """Hold what a job needs, or join the queue and say why it waits. None if it is free."""
        provider, folder, _ = need
        limit = project_limit = None
        if provider:
            limit = self._users_limits.of(provider)
            project_limit = self._projects_limits.of(provider)
        if not (limit or project_limit or folder):
            self.step_aside(need)
            return None
        self.repair()
        if self._board.may_lack_others:
            return "waits a moment for other runs to post their deleted or damaged claims again"
        try:
            others = self._board.read()
            claim = self._tickets.get(need) or self._draw_ticket(need, others)
            claim.limit, claim.project_limit = limit, project_limit
            claim.folder = os.path.realpath(folder) if folder else None
            obstacle = self._try_to_hold(claim, others)
        except OSError as error:
            cause = one_line(describe_os_error(error), 600)
            return f"waits until the claims of other runs can be read: {cause}"
        if obstacle:
            return self._explain(claim, obstacle)
        return self._tickets.pop(need)

    async def wait_for(self, need: Need) -> MachineClaim | None:
        """`take`, until it is no longer refused. Each new reason to wait is given as a warning."""
        said = None
        while isinstance(answer := self.take(need), str):
            if answer != said:
                self._warn(f"this worker {(said := answer)}")
            await self.changed()
        return answer

    def step_aside(self, need: Need) -> None:
        """Let the others pass for now. The next `take` has the same position in the queue."""
        if (claim := self._tickets.get(need)) and claim in self._own.claims:
            self.give_back(claim)

    def give_back(self, claim: MachineClaim) -> None:
        self._own.claims.remove(claim)
        self._post()
        self._board.wake_others()

    def variables(self, claim: MachineClaim) -> dict[str, str]:
        """The environment for the worker that holds this claim."""
        return {CLAIMS_VARIABLE: " ".join([*self._own.inside, *claim.inside, claim.id])}

    async def changed(self) -> None:
        """Sleep until a `take` that was refused is worth another try."""
        await self._board.changed()

    def repair(self) -> None:
        """Post our claims again if they have been deleted or damaged, or could not be posted."""
        if self._board.was_wiped or (self._own.claims and not self._board.is_intact):
            self._post()

    async def keep_posted(self) -> None:
        """`repair` until cancelled. A worker may hold its claim for hours with nothing to post."""
        while True:
            await anyio.sleep(LOOK_AGAIN_SECONDS)
            self.repair()

    def close(self) -> None:
        self._board.leave()

    def _draw_ticket(self, need: Need, others: list[Claimant]) -> MachineClaim:
        taken = (claim.ticket for each in (self._own, *others) for claim in each.claims)
        claim_id, ticket = f"{self._board.token}-{next(self._numbers)}", max(taken, default=0) + 1
        provider, _, inside = need
        self._tickets[need] = MachineClaim(
            id=claim_id, ticket=ticket, provider=provider, inside=list(inside)
        )
        return self._tickets[need]

    def _try_to_hold(self, claim: MachineClaim, others: list[Claimant]) -> Obstacle | None:
        is_posted = claim in self._own.claims
        if not is_posted:
            self._own.claims.append(claim)
        if obstacle := self._obstacle_to(claim, others):
            self._post(is_unchanged=is_posted)
            return obstacle
        # We post first and look again, so of two that race, at least one sees the other.
        claim.state, is_ours = "held", False
        try:
            self._post()
            obstacle = self._obstacle_to(claim, self._board.read())
            is_ours = obstacle is None
        finally:
            if not is_ours:
                claim.state = "waiting"
                self._post()
                self._board.wake_others()
        return obstacle

    def _obstacle_to(self, claim: MachineClaim, others: list[Claimant]) -> Obstacle | None:
        entries = [Entry(each, by) for by in (self._own, *others) for each in by.claims]
        return obstacle_to(claim, entries)

    def _post(self, *, is_unchanged: bool = False) -> None:
        """A read-only home, as in a host's sandbox, must not stop a run."""
        try:
            if is_unchanged:
                self._board.show_awake()
            else:
                self._board.post()
        except OSError as error:
            self._board.withdraw()
            log.swallowed(error)
            if not self._has_warned:
                self._has_warned = True
                self._warn(
                    f"{one_line(describe_os_error(error), 600)}; so other runs cannot see this "
                    "one's jobs, and may pass a limit or write in the same folder"
                )

    def _explain(self, claim: MachineClaim, obstacle: Obstacle) -> str:
        names = join_limited(sorted({self._name_of(entry.by) for entry in obstacle.entries}), 3)
        if obstacle.kind == "folder":
            writers = "another job of this run" if names == _THIS_RUN else names
            return f"waits to write in {claim.folder} after {writers}"
        where, limit = "on this machine", claim.limit
        if obstacle.kind == "project-limit":
            where, limit = "in this project", claim.project_limit
        return (
            f"waits for a place: the limit for {claim.provider} {where} is {limit}, used by {names}"
        )

    def _name_of(self, claimant: Claimant) -> str:
        if claimant is self._own:
            return _THIS_RUN
        if claimant.run_id is None:
            return f"a lone worker (pid {claimant.pid})"
        return qualified_id(claimant.project_root, claimant.run_id)
