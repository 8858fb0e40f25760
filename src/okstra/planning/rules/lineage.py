"""Matches the items of a changed plan to those of the plan before, since ids are positional."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from okstra.contracts.plan_gate import VotedItem
from okstra.planning.rules.items import kind_of

_Items = Sequence[VotedItem]


def moved_ids(before: _Items, after: _Items) -> dict[str, str]:
    """Map the old id of each unchanged item to its new id."""
    by_digest = {item.digest: item.id for item in after}
    return {old.id: by_digest[old.digest] for old in before if old.digest in by_digest}


def ids_by_subject(before: _Items, after: _Items) -> dict[str, str]:
    """Map the old id of each item that kept its subject to its new id."""

    def name(item: VotedItem) -> Hashable:
        return kind_of(item.id), item.subject

    return _with_more_pairs(moved_ids(before, after), before, after, name, name)


def successor_ids(before: _Items, after: _Items) -> dict[str, str]:
    """Map each old id to that of the same item or its replacement. A removed item is left out."""
    known = ids_by_subject(before, after)
    old_gaps = _gaps(before, known)
    new_gaps = _gaps(after, {item_id: item_id for item_id in known.values()})
    return _with_more_pairs(
        known, before, after, lambda old: old_gaps[old.id], lambda new: new_gaps[new.id]
    )


def _gaps(items: _Items, known: Mapping[str, str]) -> dict[str, Hashable]:
    """For each item, its kind and the last known item of that kind before it."""
    gaps: dict[str, Hashable] = {}
    last: dict[str, str] = {}
    for item in items:
        kind = kind_of(item.id)
        gaps[item.id] = kind, last.get(kind)
        if item.id in known:
            last[kind] = known[item.id]
    return gaps


def _with_more_pairs(
    pairs: dict[str, str],
    before: _Items,
    after: _Items,
    old_key: Callable[[VotedItem], Hashable],
    new_key: Callable[[VotedItem], Hashable],
) -> dict[str, str]:
    """Extend `pairs`: of the items left over, those with the same key are paired in order."""
    taken = set(pairs.values())
    groups: dict[Hashable, tuple[list[VotedItem], list[VotedItem]]] = defaultdict(lambda: ([], []))
    for old in (item for item in before if item.id not in pairs):
        groups[old_key(old)][0].append(old)
    for new in (item for item in after if item.id not in taken):
        groups[new_key(new)][1].append(new)
    return pairs | {
        old.id: new.id
        for olds, news in groups.values()
        for old, new in zip(_most_like(olds, news), _most_like(news, olds), strict=True)
    }


def _most_like(items: _Items, others: _Items) -> list[VotedItem]:
    """Keep as many `items` as there are `others`, choosing those that share the most words."""
    words = {word for other in others for word in other.subject.casefold().split()}
    ranked = sorted(items, key=lambda item: -len(words & set(item.subject.casefold().split())))
    kept = {item.id for item in ranked[: len(others)]}
    return [item for item in items if item.id in kept]
