"""Pricing one attempt of an agent, and ending it once it is past the budget."""

import json
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path, PurePath

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import Reason
from okstra.contracts.batch import Route
from okstra.contracts.config import Price
from okstra.contracts.rows import Usage
from okstra.intake.budgets import configured_model
from okstra.journal.budgets import Account, budget_units
from okstra.journal.retry import Failure
from okstra.journal.state import JobState, Spend
from okstra.providers.base import Decoder, Provider
from okstra.providers.prices import estimate, own_price, price_of
from okstra.providers.spending import ByModel, Request, RequestTally
from okstra.providers.streams import EventDecoder
from okstra.supervisor.context import RunContext
from okstra.util import clock, log
from okstra.util.threads import in_thread

_OVER_BUDGET = Failure(Reason.BUDGET, "it was stopped, since the budget is spent")
ANSWER_GRACE_SECONDS = 2
"""How long an agent that is past the budget has to finish, in case its request was the last."""
_TRANSCRIPT_POLL_SECONDS = 0.5
_LONGEST_LINE = 2**20
"""A longer line of a transcript is a message or a tool's output, and says nothing of usage."""


class Meter:
    """Counts what one attempt spends, in tokens and in dollars."""

    def __init__(
        self,
        run: RunContext,
        job: JobState,
        provider: Provider,
        decoder: Decoder,
        env: Mapping[str, str],
    ) -> None:
        self._run, self._job, self._provider, self._env = run, job, provider, env
        route = job.route or Route("")
        self._route = route._replace(model=route.model or provider.default_model)
        self._decoder = decoder if isinstance(decoder, EventDecoder) else None
        self._tally = self._decoder.tally if self._decoder else RequestTally()
        self._transcript = _Transcript(provider, env, since=clock.now())
        self._account = run.in_flight.accounts.get(job) or Account()
        workflow, batch = run.state.workflow, job.batch
        self._own_prices = workflow.spec.prices if workflow else {}
        self._own_prices = self._own_prices | (batch.plan.prices if batch else {})
        self._prices: dict[str, Price | None] = {}
        """By the name of a model that the CLI has used."""
        self.stop: Failure | None = None
        """Why it has ended the worker, if it has."""

    @property
    def model(self) -> str | None:
        """The model that the CLI has said it used most."""
        return _busiest(self._tally.by_model) or self._transcript.model or None

    def take_cap(self) -> float | None:
        """Return the attempt's share of the budget, if its CLI can keep to one."""
        if self._provider.has_budget_cap and self._job.batch:
            self._account.cap_usd = None  # A backend that was unavailable may have had one.
            self._account.cap_usd = self._run.in_flight.share_of(self._run.state, self._job.batch)
        return self._account.cap_usd

    def may_go_on(self, failure: Failure, usage: Usage) -> bool:
        """Whether the attempt has only used up its share, so that its job is queued again.

        A cap that okstra did not set, or that was not reached, would stop the next attempt too.
        """
        cap = self._account.cap_usd
        has_reached_cap = cap is not None and (usage.cost_usd or 0) >= cap - 1e-9
        return failure.reason is Reason.BUDGET and (self.stop is not None or has_reached_cap)

    @asynccontextmanager
    async def enforcing(self) -> AsyncIterator[None]:
        """Cancel the block, in which the worker runs, once that has gone past the budget."""
        if not (self._decoder and self._job in self._run.in_flight.accounts):
            yield
            return
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_when_over, tasks.cancel_scope)
            yield
            tasks.cancel_scope.cancel()

    async def _stop_when_over(self, worker: anyio.CancelScope) -> None:
        tally, steps, stop_at = self._tally, 0, math.inf
        poll = _TRANSCRIPT_POLL_SECONDS if self._provider.keeps_transcripts else math.inf
        while True:
            change = anyio.Event()
            tally.on_change = change.set
            has_gone_on, steps = tally.steps > steps, tally.steps
            await self._read_transcript()
            # Only an agent that goes on in spite of it is stopped at once. Any other may be about
            # to answer, and that answer is paid for.
            was_over = has_gone_on and await self._is_over_with(dict(tally.finished))
            if not await self._is_over_with(tally.by_model) or tally.seems_done:
                stop_at = math.inf
            elif was_over or anyio.current_time() >= stop_at:
                self.stop = _OVER_BUDGET
                worker.cancel()
                return
            elif self._account.spent.tokens:
                stop_at = min(stop_at, anyio.current_time() + ANSWER_GRACE_SECONDS)
            with anyio.move_on_after(min(poll, stop_at - anyio.current_time())):
                await change.wait()

    async def _is_over_with(self, by_model: ByModel) -> bool:
        state, batch = self._run.state, self._job.batch
        if batch is None:
            return False
        usage = Usage.total(by_model.values())
        if self._lacks_cost(usage) and "usd" in budget_units(state, batch):
            usage.cost_usd = await self._estimate(by_model)
        self._account.spent = Spend(usage.cost_usd or 0, usage.total_tokens or 0)
        return self._run.in_flight.is_over(state, batch)

    async def complete(self, usage: Usage, *, is_in_doubt: bool) -> Usage:
        """Return what the CLI has reported of the attempt, with the gaps filled in.

        An attempt that was cut off reports nothing, so what it showed as it ran counts. If there
        is no cost, it is estimated. `is_in_doubt` says that the report may include a part of such
        an earlier attempt, which must not be counted twice.
        """
        await self._read_transcript()
        by_model = self._tally.by_model
        seen = Usage.total(by_model.values())
        reported_cost, is_different = usage.cost_usd, seen.total_tokens != usage.total_tokens
        if seen.total_tokens and is_different and (is_in_doubt or not usage.total_tokens):
            usage = seen.model_copy(update={"tool_uses": usage.tool_uses})
        if not (self._lacks_cost(usage) and usage.total_tokens):
            return usage
        if seen.total_tokens != usage.total_tokens:
            by_model = {_busiest(by_model): usage}
        if (cost := await self._estimate(by_model)) is None:
            await self._say_if_unforeseen()
            return usage.model_copy(update={"cost_usd": reported_cost})
        return usage.model_copy(update={"cost_usd": cost, "estimated_usd": cost})

    def _lacks_cost(self, usage: Usage) -> bool:
        """OpenCode reports 0 for a model that it has no price for, so the user's own outranks 0."""
        if usage.cost_usd == 0:
            return own_price(self._route, self._own_prices) is not None
        return usage.cost_usd is None

    async def _estimate(self, by_model: ByModel) -> float | None:
        costs = []
        for model, usage in by_model.items():
            name = model or self._transcript.model
            if name not in self._prices:
                self._prices[name] = await in_thread(self._price_of, name)
            if price := self._prices[name]:
                costs.append(estimate(usage, price))
        return round(sum(costs), 10) if costs else None

    def _price_of(self, seen_model: str) -> Price | None:
        if not (seen_model or self._route.model):
            seen_model = configured_model(self._provider, self._env) or ""
        return price_of(self._route, self._own_prices, seen_model)

    async def _say_if_unforeseen(self) -> None:
        """A model that only the CLI has named could not be checked before the start."""
        batch = self._job.batch
        if self._route.model or not (batch and self._provider.names_its_model):
            return
        if "usd" in budget_units(self._run.state, batch):
            model = next(filter(None, self._prices), "its model")
            message = f"the budget does not count {self._route}: no price is known for {model}"
            await self._run.recorder.record(ev.BudgetBlind(message=message))

    async def _read_transcript(self) -> None:
        session_id = self._decoder.session_id if self._decoder else None
        if session_id and self._provider.keeps_transcripts:
            # A cancellation waits for the thread, so what it has read is always counted.
            for request in await in_thread(self._transcript.read, session_id):
                self._tally.add(request.model, request.usage)


def _busiest(by_model: ByModel) -> str:
    return max(by_model, key=lambda name: by_model[name].total_tokens or 0, default="")


class _Transcript:
    """The file in which a CLI records a session, read bit by bit as it grows."""

    def __init__(self, provider: Provider, env: Mapping[str, str], since: datetime) -> None:
        self._provider, self._env, self._since = provider, env, since
        self._path: Path | None = None
        self._offset = 0
        self.model = ""
        """The one that it has named last."""

    def read(self, session_id: str) -> list[Request]:
        """Return this attempt's requests that are new since the last call. It blocks."""
        requests: list[Request] = []
        with log.suppress(OSError, ValueError):  # Without it, the stream's own figures count.
            self._path = self._path or self._find(session_id)
            if self._path:
                with self._path.open("rb") as file:
                    file.seek(self._offset)
                    while (line := file.readline(_LONGEST_LINE)).endswith(b"\n") or (
                        len(line) == _LONGEST_LINE
                    ):
                        self._offset += len(line)
                        requests += self._requests_in(line)
        return requests

    def _find(self, session_id: str) -> Path | None:
        home = PurePath(self._env.get("HOME") or Path.home())
        place = self._provider.transcript_place(home, self._env, session_id)
        return (
            next(filter(Path.is_file, Path(place.folder).glob(place.glob)), None) if place else None
        )

    def _requests_in(self, line: bytes) -> list[Request]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            return []
        found = self._provider.request_in(record, self._since) if isinstance(record, dict) else None
        if found is None:
            return []
        self.model = found.model or self.model
        return [found._replace(model=self.model)] if found.usage.total_tokens else []
