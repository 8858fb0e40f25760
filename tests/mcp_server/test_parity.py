"""Each command and each flag has its like among the tools, or the manual says why it has none."""

import re

import click
import pytest
from pydantic import BaseModel

from okstra.cli.main import okstra
from okstra.mcp_server.commands import flag_named
from okstra.mcp_server.tools import TOOLS
from tests.support import REPOSITORY

MANUAL = (REPOSITORY / "docs/reference/mcp.md").read_text()
CONTEXT = click.Context(okstra)
COMMANDS = set(okstra.list_commands(CONTEXT))
SET_BY_THE_SERVER = {"--json", "--summary", "--detach", "--log-format", "--verbose", "--brief"}


def named_in(heading):
    """The names in the first column of the table under a heading."""
    section = MANUAL.partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = re.findall(r"(?m)^\| ([^|]+) \| [^|]+ \|", section)
    return {name for cell in cells for name in re.findall("`([^`]+)`", cell)}


def flags_of(model):
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from flags_of(field.annotation)
        else:
            yield flag_named(field.alias or name)


def test_each_command_has_a_tool_or_a_reason_for_none():
    assert named_in("Commands with no tool") == COMMANDS - set(TOOLS)


def test_the_manual_lists_each_tool():
    assert named_in("Batches and runs") | named_in("Tasks") | named_in("Reports") == set(TOOLS)


# `run` has the flags of every task type, and each of those has a tool of its own.
@pytest.mark.parametrize("name", sorted(COMMANDS & set(TOOLS) - {"run"}))
def test_each_flag_is_an_argument_or_has_a_reason_for_none(name):
    excused = named_in("Flags with no argument")
    known = {*flags_of(TOOLS[name].arguments), *SET_BY_THE_SERVER}
    missing = [
        option.opts
        for option in okstra.get_command(CONTEXT, name).params
        if isinstance(option, click.Option)
        and not any({flag, f"{name} {flag}"} & (known | excused) for flag in option.opts)
    ]

    assert missing == []
