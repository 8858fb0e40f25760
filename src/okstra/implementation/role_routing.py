"""Assigns models to the roles of an implementation: by flag, else by config, else by login."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from itertools import chain

from okstra.contracts.batch import Route
from okstra.contracts.config import ModelChoice, ProviderDefinition
from okstra.contracts.workflow_spec import Role, RoleRoutes, RosterMember
from okstra.intake.config import MergedConfig
from okstra.intake.routing import ROLES, Catalog, RouteCandidate, route_of
from okstra.providers.base import Provider
from okstra.providers.families import UNKNOWN
from okstra.providers.registry import BUILT_IN, provider_named
from okstra.util.errors import BadInput, Fault
from okstra.util.text import join_limited
from okstra.workflow.default_roster import default_roster
from okstra.workflow.roster import RosterBuilder

MAX_EXECUTORS = 8

_DEFAULTS_TO: dict[Role, Role] = {"fix": "implement", "escalation": "fix", "scout": "implement"}
_DEDICATED = "dedicatedWorkerModel"

_Choices = list[tuple[str, ModelChoice]]
"""The models that the config gives a role, each with its key there."""


class _Independence(IntEnum):
    """How a reviewer's model stands to the executor's. The most independent comes first."""

    OTHER_FAMILY = auto()
    NOT_KNOWN = auto()
    SAME_FAMILY = auto()


@dataclass(frozen=True, slots=True)
class RoleAssignments:
    """The models that implement, fix, scout and review in one run, with notes for the user."""

    casts: list[dict[Role, RoleRoutes]]
    """The models of every role, once for each executor."""
    voters: list[RoleRoutes]
    """The reviewers who vote, if there are several executors."""
    executor: RosterMember
    providers: dict[str, ProviderDefinition]
    """The user's own providers that have a role."""
    notes: list[str]

    @property
    def roles(self) -> dict[Role, RoleRoutes]:
        """Every model that may take each role, whichever executor it works with."""
        merged = {role: taken.model_copy() for role, taken in self.casts[0].items()}
        for role, taken in merged.items():
            taken.routes = list(dict.fromkeys(r for cast in self.casts for r in cast[role].routes))
        return merged


def assign_roles(
    settings: MergedConfig, executor: str | None, workers: Sequence[str]
) -> RoleAssignments:
    return _RoleResolver(settings, executor, workers).resolve()


class _RoleResolver:
    """Works out the assignments, and collects the faults of flags and config on the way."""

    def __init__(
        self, settings: MergedConfig, executor: str | None, workers: Sequence[str]
    ) -> None:
        self._settings = settings
        self._known = {*BUILT_IN, *settings.providers}
        self._catalog = Catalog(settings.model_catalog, self._known)
        names = filter(None, map(str.strip, (executor or "").split(",")))
        self._named = [route_of(name, self._known) or Route(name) for name in names]
        self._workers = workers
        self._faults: list[Fault] = []
        if executor and not 1 <= len(self._named) <= MAX_EXECUTORS:
            found = f"found {len(self._named)} providers, expected 1 to {MAX_EXECUTORS}"
            self._faults.append(Fault(found, key="--executor"))
        self._notes: list[str] = []
        self._choices = {role: self._trusted_choices(role) for role in ROLES}

    def resolve(self) -> RoleAssignments:
        self._check_names()
        self._refuse_faults()
        casts = [self._cast(named) for named in self._named] or [self._cast(None)]
        member = RosterBuilder(self._settings).agent(
            casts[0]["implement"].routes[0], "executor", []
        )
        assert member, "its name has been checked"
        routes = (route for cast in casts for role in cast.values() for route in role.routes)
        used = {Route.parse(route).provider for route in routes}
        own = {name: one for name, one in self._settings.providers.items() if name in used}
        voters = self._voters([cast["review"] for cast in casts]) if len(casts) > 1 else []
        return RoleAssignments(casts, voters, member, own, list(dict.fromkeys(self._notes)))

    def _cast(self, named: Route | None) -> dict[Role, RoleRoutes]:
        roles: dict[Role, RoleRoutes] = {"implement": self._implement(named)}
        self._refuse_faults()  # The other roles depend on who the executor is.
        executor = Route.parse(roles["implement"].routes[0])
        for role in ROLES[1:]:
            if self._choices[role]:
                roles[role] = self._assign(role, self._candidates(role, executor.provider))
            elif role == "review":
                roles[role] = self._review(executor, roles["implement"])
            else:
                roles[role] = _by_default(role, roles[_DEFAULTS_TO[role]])
        self._refuse_faults()
        return roles

    def _voters(self, reviews: Sequence[RoleRoutes]) -> list[RoleRoutes]:
        """List who votes on the candidates: each reviewer, but no configured fallback."""
        if self._choices["review"]:
            return list({review.routes[0]: review for review in reviews}.values())
        routes = sorted({route for review in reviews for route in review.routes})
        return [RoleRoutes(routes=[route], reason=f"{route} is a reviewer.") for route in routes]

    # What was asked for

    def _configured(self, role: Role) -> Iterator[tuple[str, ModelChoice]]:
        if role == "implement" and self._settings.dedicated_worker_model:
            yield _DEDICATED, self._settings.dedicated_worker_model
        if routing := self._settings.model_routing.get(role):
            yield f"modelRouting.{role}", routing.preferred
            for index, choice in enumerate(routing.fallback):
                yield f"modelRouting.{role}.fallback[{index}]", choice

    def _trusted_choices(self, role: Role) -> _Choices:
        routes = [*self._named, *map(Route.parse, self._workers)]
        unnamed = self._settings.project_providers - {route.provider for route in routes}
        trusted = []
        for key, choice in self._configured(role):
            route = route_of(choice.model, self._known)
            if route and route.provider in unnamed:
                self._notes.append(
                    f'{key}: "{choice.model}" is left out: a project\'s own provider runs only '
                    "when you name it in --executor or --workers."
                )
            else:
                trusted.append((key, choice))
        return trusted

    def _check_names(self) -> None:
        for named in self._named:
            is_sound = self._is_an_agent(named, "--executor")
            if is_sound and named.model and not self._catalog.allows(named):
                self._faults.append(self._outside_the_catalog([str(named)], "--executor"))
        self._agents(self._workers, "--workers")
        for choices in self._choices.values():
            for key, choice in choices:
                if route := route_of(choice.model, self._known):
                    self._is_an_agent(route, key)

    def _is_an_agent(self, route: Route, key: str) -> bool:
        builder = RosterBuilder(self._settings)
        builder.agent(str(route), "executor", [])
        # An analyser with a model has two faults, and the last says it all.
        self._faults += [fault._replace(key=key) for fault in builder.faults[-1:]]
        return not builder.faults

    def _candidates(self, role: Role, provider: str) -> list[RouteCandidate]:
        """List a role's configured models. One that names no provider goes to `provider`."""
        return [
            RouteCandidate(
                route_of(choice.model, self._known) or Route(provider, choice.model),
                key,
                choice.variant,
            )
            for key, choice in self._choices[role]
        ]

    # Who is there, if nothing was asked for

    def _agents(self, names: Sequence[str], source: str) -> list[RouteCandidate]:
        builder = RosterBuilder(self._settings)
        members = builder.roster(names, source)
        self._faults += builder.faults
        agents = {member.provider for member in members if not member.is_analyser}
        routes = map(Route.parse, names)
        return [RouteCandidate(route, source) for route in routes if route.provider in agents]

    def _rosters(self, *, may_probe: bool) -> Iterator[list[RouteCandidate]]:
        yield self._agents(self._workers, "--workers")
        yield self._agents(self._settings.workers, "the configured roster")
        if may_probe and not self._workers and not self._settings.workers:
            yield self._logged_in

    @cached_property
    def _logged_in(self) -> list[RouteCandidate]:
        """The default roster. It is cached, because asking the CLIs takes seconds."""
        names, source, left_out = default_roster(self._settings)
        self._notes += left_out
        return self._agents(names, source)

    def _first_roster(self) -> list[RouteCandidate]:
        if roster := next(filter(None, self._rosters(may_probe=True)), None):
            return roster
        message = (
            "found no agent to do the work; name one, or log in to claude or codex. "
            "Check with `okstra doctor`"
        )
        raise self._refusal(Fault(". ".join([message, *self._notes]), key="--executor"))

    # The roles

    def _implement(self, named: Route | None) -> RoleRoutes:
        if named:
            return self._assign("implement", self._for_the_flag(named))
        if not self._choices["implement"]:
            roster = self._first_roster()
            last = next((at for at, one in enumerate(roster) if self._is_allowed(one)), len(roster))
            return self._assign("implement", roster[: last + 1])
        preferred = (choice for key, choice in self._choices["implement"] if not _is_fallback(key))
        routes = (route_of(choice.model, self._known) for choice in preferred)
        home = next(filter(None, routes), None) or self._first_roster()[0].route
        return self._assign("implement", self._candidates("implement", home.provider))

    def _for_the_flag(self, named: Route) -> list[RouteCandidate]:
        """List the models for `--executor`. The config adds what it leaves open, and fallbacks."""
        configured = self._candidates("implement", named.provider)
        fitting = [
            one._replace(source=f"--executor and {one.source}")
            for one in configured
            if one.route.provider == named.provider and named.model in (None, one.route.model)
        ]
        fallbacks = [one for one in configured if _is_fallback(one.source)]
        return [*(fitting or [RouteCandidate(named, "--executor")]), *fallbacks]

    def _review(self, executor: Route, implement: RoleRoutes) -> RoleRoutes:
        """Choose the reviewers that are most independent of the executor."""
        # Someone who runs their own provider has not asked to send the code to a real CLI.
        rosters = self._rosters(may_probe=executor.provider in BUILT_IN)
        rivals = [RouteCandidate(route, "--executor") for route in self._named]
        for roster in chain(rosters, [rivals] if len(rivals) > 1 else []):
            others = [
                one
                for one in roster
                if one.route.provider != executor.provider
                or self._independence(one.route, executor) is _Independence.OTHER_FAMILY
            ]
            if any(map(self._is_allowed, others)):
                others.sort(key=lambda one: self._independence(one.route, executor))
                return self._noting_family(self._assign("review", others), executor)
        reason = f"review goes to the executor's own {executor}, since there is no other provider."
        return implement.model_copy(update={"reason": reason})

    def _independence(self, reviewer: Route, executor: Route) -> _Independence:
        members = (
            RosterBuilder(self._settings).agent(str(r), "review", []) for r in (reviewer, executor)
        )
        families = {member.family if member else UNKNOWN for member in members}
        if UNKNOWN in families:
            return _Independence.NOT_KNOWN
        return _Independence.OTHER_FAMILY if len(families) > 1 else _Independence.SAME_FAMILY

    def _noting_family(self, review: RoleRoutes, executor: Route) -> RoleRoutes:
        independence = self._independence(Route.parse(review.routes[0]), executor)
        if independence is _Independence.OTHER_FAMILY:
            return review
        verb = "is" if independence is _Independence.SAME_FAMILY else "may be"
        reason = f"{review.reason} It {verb} of the executor's own family."
        return review.model_copy(update={"reason": reason})

    def _assign(self, role: Role, candidates: Sequence[RouteCandidate]) -> RoleRoutes:
        kept: dict[str, RouteCandidate] = {}
        for candidate in filter(self._is_allowed, candidates):
            kept.setdefault(str(candidate.route), candidate)
        skipped = list(dict.fromkeys(str(one) for one in candidates if not self._is_allowed(one)))
        if not kept:
            self._faults.append(self._outside_the_catalog(skipped, candidates[0].source))
            return RoleRoutes(routes=[], reason="")
        first, *fallbacks = kept.values()
        reason = f"{role} goes to {first}, from {first.source}"
        reason += (
            f", and falls back to {join_limited([str(one) for one in fallbacks])}"
            if fallbacks
            else ""
        )
        reason += f"; skipped {join_limited(skipped)} as not in modelCatalog" if skipped else ""
        self._notes += [
            f'{one.source}: the variant "{one.variant}" is ignored: '
            f"{one.route.provider} has no option for it."
            for one in kept.values()
            if one.variant and not self._provider(one.route).takes_variant
        ]
        variants = {route: one.variant for route, one in kept.items() if one.variant}
        return RoleRoutes(routes=list(kept), variants=variants, reason=f"{reason}.")

    def _is_allowed(self, candidate: RouteCandidate) -> bool:
        route = candidate.route
        if route.model is None and not candidate.source.startswith(("modelRouting", _DEDICATED)):
            return True  # okstra asks for no model, so it invents none.
        definition = self._settings.providers.get(route.provider)
        usual = Route(route.provider, route.model or (definition.model if definition else None))
        return any(self._catalog.allows(one, candidate.variant) for one in (route, usual))

    def _provider(self, route: Route) -> Provider:
        return provider_named(route.provider, self._settings.providers.get(route.provider))

    def _outside_the_catalog(self, found: Sequence[str], key: str) -> Fault:
        models = join_limited([entry.model for entry in self._settings.model_catalog])
        return Fault(
            f"found {join_limited(found)}, expected a model of modelCatalog: {models}", key=key
        )

    def _refuse_faults(self) -> None:
        if self._faults:
            raise self._refusal()

    def _refusal(self, *more: Fault) -> BadInput:
        return BadInput.listing("the implementation", list(dict.fromkeys([*self._faults, *more])))


def _is_fallback(key: str) -> bool:
    return ".fallback" in key


def _by_default(role: Role, model: RoleRoutes) -> RoleRoutes:
    reason = f"{role} has no routing of its own, so it goes as {_DEFAULTS_TO[role]} does"
    return model.model_copy(update={"reason": f"{reason}, to {join_limited(model.routes[:1])}."})
