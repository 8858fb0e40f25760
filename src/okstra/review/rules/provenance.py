"""Checks that the items which a group cites really exist in the workers' results."""

import re
from collections.abc import Iterable, Mapping

from okstra.contracts.convergence import GroupedFinding
from okstra.util.phrase_index import PhraseIndex
from okstra.util.text import quoted

# Words that are joined by "-" or "_", or numbers by ".", are one identifier: F-7 is in neither
# F-70, XF-7, F-7-a nor F-7.1. It is in "F-7.", "**F-7**" and "_F-7_".
_JOINT = r"(?:-|_+|(?<=[0-9])\.(?=[0-9]))"
_IDENTIFIER = re.compile(rf"[^\W_]+(?:{_JOINT}[^\W_]+)*")
# A result may be JSON, whose "\nF-7" starts a line.
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


def invented_links(
    groups: Iterable[GroupedFinding], results: Mapping[str, str | None]
) -> list[str]:
    """Describe each cited item that its worker never wrote. A worker with no result is skipped."""
    written = {worker: _Identifiers(text) for worker, text in results.items() if text is not None}
    return [
        f"{group.finding_id} cites {quoted(item_id)}, which is not in the result of {worker}"
        for group in groups
        for worker, item_id in _links(group)
        if worker in written and item_id not in written[worker]
    ]


def identifiers_missing(item_ids: Iterable[str], text: str) -> list[str]:
    """Return the ids that do not occur in `text`, and that a group therefore could not cite."""
    written = _Identifiers(text)
    return [item_id for item_id in item_ids if item_id not in written]


def _links(group: GroupedFinding) -> list[tuple[str, str]]:
    discoveries = {(worker, found.item_id) for worker, found in group.discovered_by.items()}
    return sorted(discoveries | {(item.worker, item.item_id) for item in group.source_items})


class _Identifiers:
    """The set of identifiers that occur in a text as whole words."""

    def __init__(self, text: str) -> None:
        self._usual = set(_IDENTIFIER.findall(_ESCAPED_SPACE.sub(" ", text)))
        # An id such as "#3" or "pay.py:41" is not one word, so it is searched for as a phrase.
        self._unusual = PhraseIndex(text, before=r"(?<![^\W_])", after=rf"(?!{_JOINT}?[^\W_])")

    def __contains__(self, item_id: str) -> bool:
        return item_id in (self._usual if _IDENTIFIER.fullmatch(item_id) else self._unusual)
