"""Model routing: the names of roles and models in the config, and what its catalog allows."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from okstra.contracts.batch import Route
from okstra.contracts.config import CatalogEntry, RoleRouting
from okstra.contracts.workflow_spec import Role
from okstra.util.errors import Fault
from okstra.util.text import nearest, one_line

ROLES: tuple[Role, ...] = get_args(Role)
_SYNONYMS: dict[Role, str] = {
    "implement": "implementation implementer execute executor worker",
    "fix": "fixer fixes repair remediation",
    "escalation": "escalate",
    "review": "reviewer",
    "scout": "scouting",
}
_ROLE_OF = {word: role for role in ROLES for word in (role, *_SYNONYMS[role].split())}
_FIRST_PART = re.compile(r"([^:/]*)([:/]?)(.*)", re.DOTALL)


class RouteCandidate(NamedTuple):
    """A provider and model that a flag or the config proposes for a role."""

    route: Route
    source: str
    """The flag or the key that names it."""
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.route} ({self.variant})" if self.variant else str(self.route)


def by_role(routing: Mapping[str, RoleRouting]) -> dict[Role, RoleRouting]:
    """Key the routing by role instead of by the user's synonyms. It must have no `role_faults`."""
    return {_ROLE_OF[name.lower()]: choices for name, choices in routing.items()}


def role_faults(names: Iterable[str]) -> list[Fault]:
    faults = []
    first: dict[Role, str] = {}
    for name in names:
        key, role = f"modelRouting.{one_line(name, 60)}", _ROLE_OF.get(name.lower())
        if role is None:
            message = f"unknown role, expected one of {', '.join(ROLES)}"
            faults.append(Fault(message, key=key, suggestion=nearest(name, _ROLE_OF)))
        elif first.setdefault(role, name) != name:
            faults.append(Fault(f'names the same role as "{first[role]}"; keep one', key=key))
    return faults


def route_of(name: str, providers: Collection[str]) -> Route | None:
    """Parse a provider and model. Return None for a bare model name, which may hold a slash."""
    first, separator, model = _FIRST_PART.findall(name)[0]
    # "Codex" is a slip for a provider, and must be refused as one, not be taken for a model.
    meant = unicodedata.normalize("NFKC", first).strip(" .").lower()
    names_a_provider = separator == ":" or first in providers or meant in providers
    return Route(first, model or None) if names_a_provider else None


class Catalog:
    """The catalog of models that may be asked for. An empty one allows any."""

    def __init__(self, entries: Sequence[CatalogEntry], providers: Collection[str]) -> None:
        self._entries = [(entry, route_of(entry.model, providers)) for entry in entries]

    def allows(self, route: Route, variant: str | None = None) -> bool:
        return not self._entries or any(
            variant is None or entry.variants is None or variant in entry.variants
            for entry, listed in self._entries
            if entry.model == route.model or (listed and _covers(listed, route))
        )


def _covers(listed: Route, route: Route) -> bool:
    return listed.provider == route.provider and route.model in (None, listed.model)
