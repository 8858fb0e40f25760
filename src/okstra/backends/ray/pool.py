"""The driver's pool of Ray actors, and the choice of a node for a job's `resources`."""

import random
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from okstra.backends.ray.access import Refusal
from okstra.backends.ray.lease import LAPSE_SECONDS, LEASE_SECONDS
from okstra.backends.ray.node import NodeInfo, NodeSlot, wait_for_tree
from okstra.util.text import one_line
from okstra.util.threads import in_thread
from okstra.util.version import VERSION

_OPTION_BY_RESOURCE = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
_RECHECK_SECONDS = 2
_PLACINGS = 3
"""Ray takes a dead node for alive for some seconds, and loses the actors that it sends there."""

# The journal is the one record of attempts, so Ray may repeat nothing by itself.
_SlotActor = ray.remote(max_restarts=0, max_task_retries=0, max_concurrency=3)(NodeSlot)
_wait_for_tree = ray.remote(num_cpus=0, max_retries=0)(wait_for_tree)


class Actor(NamedTuple):
    """A handle on a `NodeSlot` in the cluster, and where it runs."""

    handle: Any
    where: NodeInfo
    holds_resources: bool


class Pool:
    """The actors of one run. Each runs one attempt at a time, and is reused: a new one is slow."""

    def __init__(self) -> None:
        self._idle: deque[Actor] = deque()
        self._sent_to: Counter[str] = Counter()

    async def take(self, resources: Mapping[str, float]) -> Actor:
        """Return an actor with those resources. This waits for as long as they are merely busy."""
        while self._idle and not resources:
            actor = self._idle.popleft()
            # Shielded, because a cancellation here would lose the actor, and leave it running.
            with suppress(RayError), anyio.move_on_after(LEASE_SECONDS, shield=True):
                if await actor.handle.is_usable.remote():
                    return actor
            await self.dismiss(actor)
        return await self._new_actor(resources)

    async def put_back(self, actor: Actor) -> None:
        if actor.holds_resources:
            await self.dismiss(actor)
        else:
            self._idle.append(actor)

    async def dismiss(self, actor: Actor) -> None:
        # Shielded, because the actor must be killed even if the caller is cancelled.
        with suppress(RayError), anyio.move_on_after(_RECHECK_SECONDS, shield=True):
            await actor.handle.close.remote()
        ray.kill(actor.handle)

    async def write_off(self, actor: Actor) -> None:
        """Return once the tree of a lost actor is gone: its node says so, or the lease is over."""
        ray.kill(actor.handle)
        there = NodeAffinitySchedulingStrategy(actor.where.node_id, soft=False)
        with anyio.move_on_after(LAPSE_SECONDS):
            try:
                await _wait_for_tree.options(scheduling_strategy=there).remote(actor.where.folder)
            except RayError:
                await anyio.sleep_forever()

    async def aclose(self) -> None:
        async with anyio.create_task_group() as closing:
            for actor in self._idle:
                closing.start_soon(self.dismiss, actor)

    async def _new_actor(self, resources: Mapping[str, float]) -> Actor:
        """Nothing has been launched yet, so another try repeats no work."""
        for _ in range(_PLACINGS):
            try:
                return await self._place(resources)
            except RayError as error:
                cause = one_line(str(error).strip().rpartition("\n")[2], 300)
                if isinstance(error, RayActorError) and error.actor_init_failed:
                    reason = "okstra did not start on the node; is it installed there?"
                    raise Refusal(f"{reason} Ray says: {cause}") from None
        raise Refusal(f"{_PLACINGS} Ray workers in a row were lost at the start. Ray says: {cause}")

    async def _place(self, resources: Mapping[str, float]) -> Actor:
        nodes = await nodes_with(resources)
        # Only Ray knows where resources are free. But it places at random what asks for none.
        strategy = "SPREAD" if resources else self._next_in_turn(nodes)
        try:
            options = as_options(resources)
            handle = _SlotActor.options(scheduling_strategy=strategy, **options).remote()
        except (ValueError, TypeError) as error:
            raise Refusal(f"its resources are refused: {error}", is_permanent=True) from None
        try:
            where = await _placed(handle, resources)
            if where.version != VERSION:
                raise Refusal(f"node {where.host} has okstra {where.version}; install {VERSION}")
        except BaseException:
            ray.kill(handle)
            raise
        return Actor(handle, where, holds_resources=bool(resources))

    def _next_in_turn(self, nodes: list[str]) -> Any:
        """Ties are broken by chance, or every run would put its first job on the same node."""
        node = min(nodes, key=lambda node: (self._sent_to[node], random.random()))
        self._sent_to[node] += 1
        # Ray ignores a soft affinity for an actor that asks for no resources.
        return NodeAffinitySchedulingStrategy(node, soft=False)


async def _placed(handle: Any, resources: Mapping[str, float]) -> NodeInfo:
    answer = handle.info.remote()
    while True:
        with anyio.move_on_after(_RECHECK_SECONDS):
            where: NodeInfo = await answer
            return where
        await nodes_with(resources)  # The only node that had them may be gone.


def as_options(resources: Mapping[str, float]) -> dict[str, object]:
    custom = dict(resources)
    standard = {
        option: custom.pop(name) for name, option in _OPTION_BY_RESOURCE.items() if name in custom
    }
    # An agent mostly waits, so it takes no CPU unless the job says so.
    return {"num_cpus": 0, **standard, "resources": custom}


async def nodes_with(resources: Mapping[str, float]) -> list[str]:
    """Return the nodes that have the resources, free or busy.

    If none has, this raises `Refusal`, because Ray would wait for ever.
    """
    nodes = await in_thread(ray.nodes, abandon_on_cancel=True)
    offers = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
    fitting = [
        node
        for node, offer in offers.items()
        if all(offer.get(name, 0) >= amount for name, amount in resources.items())
    ]
    if fitting:
        return fitting
    if not offers:
        raise Refusal("the cluster has no node left")
    most = {name: max(offer.get(name, 0) for offer in offers.values()) for name in resources}
    raise Refusal(
        f"no node has {_listed(resources)}; the most that any has is {_listed(most)}. "
        "Ask for less in `resources`, or add such a node",
        is_permanent=True,
    )


def _listed(resources: Mapping[str, float]) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.items())
