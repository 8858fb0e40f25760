"""Everything that is wrong with one handoff, in the order that the format prescribes."""

from collections.abc import Iterable
from typing import Any

from okstra.contracts.handoff import Diagnostic
from okstra.handoff.content import content_faults
from okstra.handoff.formats import handoff_faults
from okstra.handoff.manifests import LintContext, permit_faults


def lint_handoff(value: Any, permit: LintContext | None = None) -> list[Diagnostic]:
    if faults := handoff_faults(value):
        return faults
    against_manifest = permit_faults(value, permit) if permit else ()
    return [*_in_order(content_faults(value)), *_in_order(against_manifest)]


def _in_order(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    def rank(diagnostic: Diagnostic) -> tuple[list[tuple[bool, str | int]], str]:
        # The flag keeps an index from ever being compared with a key.
        return [(isinstance(part, str), part) for part in diagnostic.place], diagnostic.code

    return sorted(found, key=rank)
