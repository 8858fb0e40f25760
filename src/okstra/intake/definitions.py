"""Checks on the providers that a user defines."""

from collections.abc import Iterator

from okstra.contracts.config import ProviderDefinition
from okstra.contracts.fields import EXPECTED_COMMAND
from okstra.contracts.validation import Faults, format_path
from okstra.providers.placeholders import takes_prompt
from okstra.providers.registry import BUILT_IN
from okstra.util.errors import Fault
from okstra.util.loose_json import Json, object_at
from okstra.util.text import nearest, quoted

_NOT_WITH_EXTENDS = {
    "command": 'give "command" or "extends", not both; put more arguments in "args"',
    "protocol": 'a provider that "extends" another keeps its protocol; remove one of the two',
    "output": 'a provider that "extends" another keeps its decoder; remove one of the two',
    "reads": 'it is for an analyser, and "extends" names an agent; remove one of the two',
}


def definition_faults(config: Json) -> Iterator[Fault]:
    """Yield a fault for each key of a config's providers that contradicts their other keys.

    It takes the file's raw object, so that these are listed together with any invalid values.
    """
    definitions = object_at(config, "providers")
    for name in (name for name, raw in definitions.items() if isinstance(raw, dict)):
        definition, faulty_keys = Faults().validate(ProviderDefinition, definitions[name])
        if definition and not faulty_keys & {"command", "extends"}:
            for key, message, guess in _contradictions(definition):
                yield Fault(message, key=format_path(("providers", name, key)), suggestion=guess)


def _contradictions(definition: ProviderDefinition) -> Iterator[tuple[str, str, str | None]]:
    if definition.extends is not None:
        agents = [name for name, provider in BUILT_IN.items() if not provider.is_analyser]
        if definition.extends not in agents:
            found = quoted(definition.extends)
            message = f"found {found}, expected a built-in agent: {', '.join(agents)}"
            yield "extends", message, nearest(definition.extends, agents)
        given = definition.model_fields_set
        yield from ((key, why, None) for key, why in _NOT_WITH_EXTENDS.items() if key in given)
    elif definition.command is None:
        yield "command", f"missing, expected {EXPECTED_COMMAND}", None
    elif definition.protocol:
        if takes_prompt(definition.command):
            message = (
                "an ACP agent gets its prompt by the protocol; remove {prompt} or {promptPath}"
            )
            yield "command", message, None
        for key in ("output", "reads"):
            if key in definition.model_fields_set:
                yield key, 'an ACP agent answers by the protocol; remove this or "protocol"', None
    if takes_prompt(definition.args):
        yield "args", '{prompt} and {promptPath} are filled in only in "command"', None
