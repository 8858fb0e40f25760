"""The table of MCP tools, and calling one by its name."""

import inspect
import os
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from okstra.contracts.validation import Faults
from okstra.journal.project import find_project_root
from okstra.mcp_server import report_tools, run_tools, task_tools
from okstra.mcp_server.arguments import InProject
from okstra.util.errors import BadInput, Fault
from okstra.util.loose_json import Json
from okstra.util.text import quoted


class Effect(Enum):
    """The most that a tool can do, whatever its arguments are."""

    READS = auto()
    ADDS = auto()
    """It adds to okstra's records, and may spend money, but overwrites and ends nothing."""
    DESTROYS = auto()
    """It can overwrite or end something, or run a command with the user's rights."""


class Tool(NamedTuple):
    """An MCP tool. Its handler has its name, its description and the type of its arguments."""

    handler: Callable[[Path, Any], Awaitable[Json]]
    effect: Effect
    reaches_out: bool = False
    """Whether it can reach a model, a forge or anything else beyond this machine."""
    needs_a_person: bool = False
    """Whether a host is asked to have each call confirmed, whatever its permission rules allow."""

    @property
    def arguments(self) -> type[InProject]:
        model: type[InProject] = get_type_hints(self.handler)["given"]
        return model

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.handler) or "").split())

    @property
    def schema(self) -> Json:
        return self.arguments.model_json_schema(schema_generator=_ShortSchema)


TOOLS = {
    tool.handler.__name__: tool
    for tool in (
        Tool(run_tools.dispatch, Effect.DESTROYS, reaches_out=True),
        Tool(task_tools.run, Effect.DESTROYS, reaches_out=True),  # Through `reproduce`.
        Tool(run_tools.wait, Effect.READS),
        Tool(run_tools.status, Effect.READS),
        Tool(run_tools.logs, Effect.READS),
        Tool(run_tools.cancel, Effect.DESTROYS),
        Tool(report_tools.report, Effect.READS),
        Tool(run_tools.results, Effect.READS),
        Tool(run_tools.send, Effect.DESTROYS, reaches_out=True),
        Tool(run_tools.pause, Effect.ADDS),
        Tool(run_tools.resume, Effect.DESTROYS, reaches_out=True),
        Tool(task_tools.ask, Effect.ADDS, reaches_out=True),
        Tool(task_tools.review, Effect.DESTROYS, reaches_out=True),  # Through `reproduce`.
        Tool(report_tools.show, Effect.READS),
        Tool(report_tools.dismiss, Effect.DESTROYS),
        Tool(report_tools.post, Effect.DESTROYS, reaches_out=True),
        Tool(task_tools.fix, Effect.DESTROYS, reaches_out=True),
        Tool(task_tools.plan, Effect.ADDS, reaches_out=True),
        Tool(report_tools.answer, Effect.DESTROYS),
        Tool(report_tools.approve, Effect.DESTROYS, needs_a_person=True),
        Tool(task_tools.implement, Effect.DESTROYS, reaches_out=True),
        Tool(task_tools.close, Effect.DESTROYS, reaches_out=True),
        Tool(report_tools.diff, Effect.READS),
        Tool(report_tools.apply, Effect.DESTROYS),
        Tool(task_tools.workflow, Effect.DESTROYS, reaches_out=True),
        Tool(run_tools.ps, Effect.READS),
        Tool(run_tools.cost, Effect.READS),
    )
}


async def call(name: str, raw: Json, root: Path) -> Json:
    if (tool := TOOLS.get(name)) is None:
        raise BadInput(f"no tool is named {quoted(name)}; there are {', '.join(TOOLS)}")
    faults = Faults()
    given = faults.validate(tool.arguments, raw).model
    if faults or given is None:
        raise BadInput.listing(name, [_with_place(fault, tool.arguments) for fault in faults])
    folder = os.path.expanduser(given.project_root or "")  # No shell has seen the arguments.
    return await tool.handler(find_project_root(root / folder), given)


def _with_place(fault: Fault, arguments: type[InProject]) -> Fault:
    """Say where a key goes if it was given on the wrong side of `options`."""
    options = arguments.model_fields.get("options")
    for model, prefix, place in (
        (options and options.annotation, "", "inside"),
        (arguments, "options.", "outside"),
    ):
        fields = getattr(model, "model_fields", {}).values()
        if any(fault.key == f"{prefix}{field.alias}" for field in fields):
            return Fault(f"this goes {place} options", key=fault.key)
    return fault


class _ShortSchema(GenerateJsonSchema):
    """A schema without what costs a model tokens and tells it nothing. Checks are unchanged."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        found = super().generate_inner(schema)
        return {key: value for key, value in found.items() if not _is_noise(key, value)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _is_noise(key: str, value: object) -> bool:
    match key:
        case "title" | "pattern" | "minLength" | "maxLength" | "minimum" | "maximum":
            return True
        case "default":
            return value is None or value is False or value == []
    return (key, value) == ("description", "true or false")
