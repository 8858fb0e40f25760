"""The driver's actors. Each runs one attempt at a time, and is kept since a new one is slow."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from okstra.backends.ray.access import Refusal
from okstra.backends.ray.lease import LAPSE_SECONDS, LEASE_SECONDS
from okstra.backends.ray.node import NodeSlot, Whereabouts, outlast
from okstra.rules.text import one_line
from okstra.version import VERSION

_RECHECK_SECONDS = 2
_OPTION_BY_RESOURCE = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}

# The journal is the one record of attempts, so Ray may repeat nothing by itself.
_SlotActor = ray.remote(max_restarts=0, max_task_retries=0, max_concurrency=3)(NodeSlot)
_outlast = ray.remote(num_cpus=0, max_retries=0)(outlast)


class Actor(NamedTuple):
    handle: Any
    where: Whereabouts
    holds_resources: bool


class Pool:
    def __init__(self) -> None:
        self._idle: deque[Actor] = deque()

    async def take(self, resources: Mapping[str, float]) -> Actor:
        """Waits for as long as the resources are merely busy."""
        while self._idle and not resources:
            actor = self._idle.popleft()
            with suppress(RayError), anyio.move_on_after(LEASE_SECONDS, shield=True):
                if await actor.handle.is_usable.remote():
                    return actor
            await self.dismiss(actor)
        return await _new_actor(resources)

    async def put_back(self, actor: Actor) -> None:
        if actor.holds_resources:
            await self.dismiss(actor)
        else:
            self._idle.append(actor)

    async def dismiss(self, actor: Actor) -> None:
        with suppress(RayError), anyio.move_on_after(_RECHECK_SECONDS, shield=True):
            await actor.handle.close.remote()
        ray.kill(actor.handle)

    async def write_off(self, actor: Actor) -> None:
        """Return once the tree of a lost actor is gone: its node says so, or the lease is over."""
        ray.kill(actor.handle)
        there = NodeAffinitySchedulingStrategy(actor.where.node_id, soft=False)
        with anyio.move_on_after(LAPSE_SECONDS):
            try:
                await _outlast.options(scheduling_strategy=there).remote(actor.where.folder)
            except RayError:
                await anyio.sleep_forever()

    async def aclose(self) -> None:
        async with anyio.create_task_group() as closing:
            for actor in self._idle:
                closing.start_soon(self.dismiss, actor)


async def _new_actor(resources: Mapping[str, float]) -> Actor:
    await _refuse_the_impossible(resources)
    try:
        handle = _SlotActor.options(**_options(resources)).remote()
    except (ValueError, TypeError) as error:
        raise Refusal(f"its resources are refused: {error}", is_permanent=True) from None
    try:
        where = await _placed(handle, resources)
        if where.version != VERSION:
            reason = f"node {where.host} has okstra {where.version}; install {VERSION} there"
            raise Refusal(reason)
    except BaseException:
        ray.kill(handle)
        raise
    return Actor(handle, where, holds_resources=bool(resources))


async def _placed(handle: Any, resources: Mapping[str, float]) -> Whereabouts:
    answer = handle.whereabouts.remote()
    try:
        while True:
            with anyio.move_on_after(_RECHECK_SECONDS):
                where: Whereabouts = await answer
                return where
            await _refuse_the_impossible(resources)  # The only node that had them may be gone.
    except RayError as error:
        cause = one_line(str(error).strip().rpartition("\n")[2], 300)
        reason = f"okstra did not start on the node; is it installed there? Ray says: {cause}"
        raise Refusal(reason) from None


def _options(resources: Mapping[str, float]) -> dict[str, object]:
    custom = dict(resources)
    standard = {
        option: custom.pop(name) for name, option in _OPTION_BY_RESOURCE.items() if name in custom
    }
    # An agent mostly waits, so it takes no CPU unless the job says so.
    return {"num_cpus": 0, **standard, "resources": custom, "scheduling_strategy": "SPREAD"}


async def _refuse_the_impossible(resources: Mapping[str, float]) -> None:
    if not resources:
        return
    nodes = await anyio.to_thread.run_sync(ray.nodes, abandon_on_cancel=True)
    offers = [node["Resources"] for node in nodes if node["Alive"]]
    if any(all(offer.get(name, 0) >= resources[name] for name in resources) for offer in offers):
        return
    most = {name: max((offer.get(name, 0) for offer in offers), default=0) for name in resources}
    raise Refusal(
        f"no node has {_listed(resources)}; the most that any has is {_listed(most)}. "
        "Ask for less in `resources`, or add such a node",
        is_permanent=True,
    )


def _listed(resources: Mapping[str, float]) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.items())
