"""The manual's page of commands, which says what their help does."""

from collections.abc import Iterator

import click

from okstra.cli import help_page
from okstra.cli.command_classes import Command, Group
from okstra.cli.command_table import GROUPS, SUMMARIES
from okstra.cli.main import okstra
from okstra.cli.reference.markdown import page, table, with_code_spans

_INTRODUCTION = """\
This page has the help of every command, as `okstra help COMMAND` prints it.
[What all commands share](command-line.md) has run ids, the project root, exit codes, JSON, and the
options `--project-root`, `--verbose` and `--log-format`."""

_FURTHER_READING = {
    "reviews.md": "review",
    "repeat-reviews.md": "review dismiss",
    "pull-requests.md": "review post",
    "reports.md": "show validate-run render-final-report",
    "fixing.md": "fix",
    "applying.md": "diff apply",
    "questions.md": "ask run",
    "planning.md": "plan answer approve",
    "plan-gate.md": "answer approve plan-items plan-verify",
    "implementation.md": "implement goal run",
    "jobs.md": "dispatch",
    "fan-out.md": "map results",
    "follow-ups.md": "send",
    "workflows.md": "workflow",
    "tools.md": "review implement workflow",
    "operators.md": "status watch logs resume cancel",
    "machine.md": "ps",
    "leads.md": "wait pause agent-prompt worker build-report error-log",
    "budgets.md": "resume",
    "upkeep.md": "doctor prune token-usage",
    "hosts.md": "init",
    "mcp.md": "mcp",
    "costs.md": "cost",
    "tracing.md": "export",
    "liveness.md": "worker-liveness",
    "convergence.md": "convergence",
    "conformance.md": "conformance",
    "lint.md": "lint",
    "panes.md": "trace-cleanup",
}
"""The pages of the manual, each with the commands that link to it."""


def render_page() -> str:
    blocks = [_INTRODUCTION]
    for heading, summaries in GROUPS.items():
        rows = [(f"[`{name}`](#okstra-{name})", summary) for name, summary in summaries.items()]
        blocks.append(table([heading, ""], rows))
    root = click.Context(okstra, info_name="okstra")
    for name in SUMMARIES:
        blocks += _section(okstra, root, name)
    return page("Commands", "the help texts in src/okstra/cli", blocks)


def _section(group: click.Group, parent: click.Context, name: str) -> Iterator[str]:
    command = group.get_command(parent, name)
    assert isinstance(command, Command)
    ctx = click.Context(command, parent, name)
    yield f"{'###' if parent.parent else '##'} {ctx.command_path}"
    yield f"`{help_page.usage_line(command, ctx)}`"
    yield from map(with_code_spans, command.paragraphs)
    yield "\n".join(["```sh", *command.examples, "```"])
    for heading, rows in help_page.parameter_sections(command, ctx).items():
        if heading != help_page.COMMON:
            cells = [(f"`{term}`", with_code_spans(text)) for term, text in rows.items()]
            yield table([heading, ""], cells)
    pages = [file for file, names in _FURTHER_READING.items() if name in names.split()]
    if pages and not parent.parent:
        yield f"See also {', '.join(f'[{file}]({file})' for file in pages)}."
    if isinstance(command, Group):
        for subcommand in command.list_commands(ctx):
            yield from _section(command, ctx, subcommand)
