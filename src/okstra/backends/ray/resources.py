"""A job's `resources`: how Ray is asked for them, and which nodes have them."""

from collections.abc import Mapping

import anyio
import ray

from okstra.backends.ray.access import Refusal

_OPTION_BY_RESOURCE = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}


def as_options(resources: Mapping[str, float]) -> dict[str, object]:
    custom = dict(resources)
    standard = {
        option: custom.pop(name) for name, option in _OPTION_BY_RESOURCE.items() if name in custom
    }
    # An agent mostly waits, so it takes no CPU unless the job says so.
    return {"num_cpus": 0, **standard, "resources": custom}


async def nodes_with(resources: Mapping[str, float]) -> list[str]:
    """Those that have them, free or busy. If none has, Ray would wait for ever, so we refuse."""
    nodes = await anyio.to_thread.run_sync(ray.nodes, abandon_on_cancel=True)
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
