"""Making the members of a run's roster from the names of providers, each with its family."""

from collections import Counter
from collections.abc import Sequence

from okstra.contracts.batch import Route
from okstra.contracts.fields import is_route
from okstra.contracts.workflow_spec import RosterMember
from okstra.intake.config import MergedConfig
from okstra.providers.base import Provider
from okstra.providers.families import UNKNOWN, maker_of, usual_name
from okstra.providers.registry import BUILT_IN, provider_named
from okstra.util.errors import Fault
from okstra.util.text import nearest, quoted

MAX_WORKERS = 32
_OWN_MODELS = {"default", "auto", "best", "pro", "flash", "flash-lite"}
"""A CLI's short names for models of its own maker."""


class RosterBuilder:
    """Turns names such as `claude:opus` into roster members, and collects their faults."""

    def __init__(self, settings: MergedConfig) -> None:
        self._settings = settings
        self.faults: list[Fault] = []

    def roster(self, names: Sequence[str], source: str = "--workers") -> list[RosterMember]:
        """Make a member of each name. `source` is the flag or setting that a fault will name."""
        if len(names) > MAX_WORKERS:
            self._refuse(f"found {len(names)}, expected at most {MAX_WORKERS}", source)
        for name in sorted(name for name, count in Counter(names).items() if count > 1):
            advice = "to use a provider twice, give it two models"
            self._refuse(f"{quoted(name)} is named twice; {advice}", source)
        members: list[RosterMember] = []
        for name in names:
            provider = Route.parse(name).provider
            number = 1 + sum(member.provider == provider for member in members)
            worker_id = f"{provider}-worker" + (f"-{number}" if number > 1 else "")
            members += filter(None, [self._member(name, worker_id, source)])
        return members

    def agent(
        self, name: str | None, duty: str, roster: Sequence[RosterMember]
    ) -> RosterMember | None:
        """Make a member with a duty of its own, such as the critic. A fault names `--<duty>`."""
        if not name:
            return None
        is_taken = any(member.worker_id == f"{duty}-worker" for member in roster)
        member = self._member(name, f"{duty}-agent" if is_taken else f"{duty}-worker", f"--{duty}")
        if member and member.is_analyser:
            self._refuse(f"{member.provider} is an analyser, expected an agent", f"--{duty}")
        return member

    def _refuse(self, message: str, source: str) -> None:
        self.faults.append(Fault(message, key=source))

    def _member(self, name: str, worker_id: str, source: str) -> RosterMember | None:
        route, known = Route.parse(name), [*BUILT_IN, *self._settings.providers]
        if not is_route(name) or route.provider not in known:
            found, expected = quoted(name), f"provider[:model], with one of {', '.join(known)}"
            guess = nearest(route.provider, known) if route.provider not in known else None
            message = f"found {found}, expected {expected}"
            self.faults.append(Fault(message, None, source, found, expected, guess))
            return None
        definition = self._settings.providers.get(route.provider)
        provider = provider_named(route.provider, definition)
        if route.model and provider.is_analyser and definition is None:
            self._refuse(f"{route.provider} is an analyser, and has no model", source)
        model = route.model or (definition.model if definition else None)
        return RosterMember(
            worker_id=worker_id,
            provider=route.provider,
            model=model,
            family=self._family(Route(route.provider, model), provider),
            is_analyser=provider.is_analyser,
        )

    def _family(self, route: Route, provider: Provider) -> str:
        """What the user says comes first, then the model's name, and then the CLI's own maker."""
        definition = self._settings.providers.get(route.provider)
        names = filter(None, (str(route), route.model, route.provider))
        if configured := next(filter(None, map(self._settings.families.get, names)), None):
            return usual_name(configured)
        own = usual_name(provider.family) if provider.family else None
        if provider.is_analyser:
            return own or route.provider
        maker = maker_of(route.model or "")
        if definition:
            is_its_usual_model = route.model == definition.model
            return (own if is_its_usual_model else None) or maker or own or UNKNOWN
        # Any of the CLIs can be pointed at another maker's model, so a strange name is unknown.
        return maker or (own if (route.model or "default") in _OWN_MODELS else None) or UNKNOWN
