"""Whether a plan is too large to be judged and voted on."""

from collections.abc import Iterator
from itertools import accumulate

from okstra.contracts.planning import Plan
from okstra.planning.rules.items import extract, item_size
from okstra.planning.rules.places import PLAN, fault_at
from okstra.util.errors import Fault

MAX_OPTIONS, MAX_NAME_CHARACTERS = 100, 500
MAX_ITEMS, MAX_ITEM_CHARACTERS = 5_000, 32_000_000


def size_faults(plan: Plan) -> Iterator[Fault]:
    if (count := len(plan.option_candidates)) > MAX_OPTIONS:
        yield fault_at("optionCandidates", f"{count:,} options, and the limit is {MAX_OPTIONS}")
    for index, option in enumerate(plan.option_candidates):
        if len(option.name) > MAX_NAME_CHARACTERS:
            message = f"longer than the limit of {MAX_NAME_CHARACTERS} characters"
            yield fault_at(f"optionCandidates[{index}].name", message)
    if len(items := extract(plan)) > MAX_ITEMS:
        yield Fault(f"{len(items):,} items, and the limit is {MAX_ITEMS:,}; merge some", key=PLAN)
    elif any(size > MAX_ITEM_CHARACTERS for size in accumulate(map(item_size, items))):
        yield Fault(
            "its items, each with its stage and the designs that it cites, are longer than the "
            f"limit of {MAX_ITEM_CHARACTERS:,} characters; shorten those",
            key=PLAN,
        )
