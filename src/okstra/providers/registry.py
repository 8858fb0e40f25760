"""The table of built-in providers, and the look-up of a provider by name."""

import copy
from collections.abc import Mapping

from okstra.contracts.config import ProviderDefinition
from okstra.journal.state import JobState
from okstra.providers.analysers import BANDIT, RUFF, Analyser, Bandit
from okstra.providers.antigravity import Antigravity
from okstra.providers.base import Provider
from okstra.providers.claude import Claude
from okstra.providers.codex import Codex
from okstra.providers.custom import CustomProvider
from okstra.providers.gemini import Gemini
from okstra.providers.opencode import OpenCode

BUILT_IN: dict[str, Provider] = {
    "claude": Claude(),
    "codex": Codex(),
    "gemini": Gemini(),
    "opencode": OpenCode(),
    "antigravity": Antigravity(),
    "ruff": Analyser(RUFF),
    "bandit": Bandit(BANDIT),
}


def login_variables() -> set[str]:
    """Return the variables that hold a key or an endpoint for any built-in provider."""
    return {
        name
        for provider in BUILT_IN.values()
        for name in (provider.key_variable, *provider.login_variables)
        if name
    }


def provider_named(name: str, definition: ProviderDefinition | None) -> Provider:
    if definition is None:
        return BUILT_IN[name]
    if definition.extends:
        return _extended(BUILT_IN[definition.extends], definition)
    if definition.protocol:
        from okstra.providers.acp import AcpAgent  # Imported late: most runs have no ACP agent.

        return AcpAgent(definition)
    return CustomProvider(definition)


def is_analyser(name: str | None, definition: ProviderDefinition | None) -> bool:
    """Whether a provider is an analyser. A worker inside the lead may name one that is unknown."""
    if definition:
        return definition.output == "sarif"
    return name in BUILT_IN and BUILT_IN[name].is_analyser


def _extended(base: Provider, definition: ProviderDefinition) -> Provider:
    """Return a built-in provider with the user's settings, which may point it at any model."""
    provider = copy.copy(base)
    provider.family, provider.default_model = definition.family, definition.model
    provider.default_args, provider.own_env = tuple(definition.args), definition.env
    if definition.env or definition.args:
        provider.login_check = ()  # These may bring a login of their own, which it would not see.
    return provider


def access_notes(used: Mapping[str, ProviderDefinition | None]) -> list[str]:
    """Return a note for the user if one of these providers may exceed its access."""
    names = [name for name, own in used.items() if not provider_named(name, own).enforces_access]
    note = (
        f"{', '.join(names)}: an ACP agent may write or run commands without asking, "
        "so read access is audited there, not enforced"
    )
    return [note] if names else []


def provider_of(job: JobState) -> Provider | None:
    """Return the provider of the job's next or current attempt, or None for a command."""
    return provider_named(job.provider, job.definition) if job.provider else None
