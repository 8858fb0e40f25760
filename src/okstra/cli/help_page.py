"""A command's help: its arguments and options in sections, and their layout on a terminal."""

import os
import shutil
import textwrap
from collections.abc import Iterator, Mapping

import click

from okstra.cli.command_classes import Argument, Command, Group

Rows = Mapping[str, str]
"""Terms, such as `--base REF`, each with its explanation."""

COMMON = "Common options"
COMMON_FLAGS = "--project-root --verbose --log-format --help --version"
SHARED_SECTIONS = {
    "Voting": "--rounds --adversarial --critic --reproduce --min-workers",
    "What agents get and may do": "--access --network --no-sandbox --mcp-config --no-instructions",
    "Running": "--detach --dry-run --budget-usd --timeout --task-key --request-id --on-finish "
    "--on-finish-timeout --backend --trace --keep-panes",
    "Output": "--lang --json --summary",
}
"""The sections of a command with a long list of options. They follow the command's own."""

_LONG_LIST = 16
_WIDEST_PAGE = 100
_WIDEST_TERM = 24
_NARROWEST_EXPLANATION = 30


def parameter_sections(command: Command, ctx: click.Context) -> dict[str, Rows]:
    """Explain each argument and option, by heading. Options that no section names come first."""
    parameters = command.get_params(ctx)
    options = [p for p in parameters if isinstance(p, click.Option) and not p.hidden]
    by_flag = {flag: option for option in options for flag in option.opts}
    shared = SHARED_SECTIONS if len(options) > _LONG_LIST else {}
    named: dict[str, list[click.Option]] = {}
    for heading, flags in {**command.sections, **shared, COMMON: COMMON_FLAGS}.items():
        named[heading] = [by_flag[flag] for flag in flags.split() if by_flag.get(flag) in options]
        options = [option for option in options if option not in named[heading]]
    arguments = {p.human_readable_name: p.help or "" for p in parameters if isinstance(p, Argument)}
    sections: dict[str, Rows] = {"Arguments": arguments}
    for heading, members in {"Options": options, **named}.items():
        sections[heading] = {_term(option, ctx): _explanation(option, ctx) for option in members}
    return {heading: rows for heading, rows in sections.items() if rows}


def _term(option: click.Option, ctx: click.Context) -> str:
    flags = ", ".join([*option.opts, *option.secondary_opts])
    return flags if option.is_flag else f"{flags} {option.make_metavar(ctx)}"


def _explanation(option: click.Option, ctx: click.Context) -> str:
    """Add to an option's help what its declaration says of its values."""
    purpose, _, default = (option.help or "").partition(" Default: ")
    sentences = [purpose]
    if isinstance(option.type, click.Choice) and option.metavar:
        sentences.append(f"One of: {', '.join(option.type.choices)}.")
    if isinstance(option.type, click.IntRange) and 0 < (option.type.max or 0) < 10**6:
        sentences.append(f"From {option.type.min} to {option.type.max:,}.")
    if option.show_default or default:
        sentences.append(f"Default: {default or f'{option.get_default(ctx)}.'}")
    if option.required:
        sentences.append("Required.")
    return " ".join(sentences)


def usage_line(command: Command, ctx: click.Context) -> str:
    return " ".join([ctx.command_path, *command.collect_usage_pieces(ctx)])


def for_terminal(command: Command, ctx: click.Context) -> str:
    """Lay the help out for the terminal's width. click drops the bold type if it is piped."""
    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_PAGE)
    summary, *description = command.paragraphs
    blocks = [
        _wrapped(summary, width),
        _wrapped(f"Usage: {usage_line(command, ctx)}", width, later_indent=7),
        *(_wrapped(paragraph, width) for paragraph in description),
        # An example is never wrapped, so that it can be pasted.
        [_heading("Examples"), *(f"  {line}" for line in command.examples)],
    ]
    if isinstance(command, Group):
        blocks += _tables(command.summaries(), width)
    blocks += _tables(parameter_sections(command, ctx), width)
    if isinstance(command, Group):
        path = ctx.command_path.replace("okstra", "okstra help", 1)
        blocks.append(_wrapped(f"`{path} COMMAND` explains a command, with examples.", width))
    return "\n\n".join("\n".join(lines) for lines in blocks)


def _heading(text: str) -> str:
    return f"{text}:" if os.environ.get("TERM") == "dumb" else click.style(f"{text}:", bold=True)


def _tables(sections: Mapping[str, Rows], width: int) -> Iterator[list[str]]:
    """Yield the lines of each section. An explanation that has no room goes below its term."""
    terms = [len(term) for rows in sections.values() for term in rows]
    column = max((length for length in terms if length <= _WIDEST_TERM), default=2) + 4
    is_narrow = width - column < _NARROWEST_EXPLANATION
    indent = 6 if is_narrow else column
    for heading, rows in sections.items():
        lines = [_heading(heading)]
        for term, explanation in rows.items():
            first, *rest = _wrapped(explanation, width, indent, indent) or [""]
            if is_narrow or len(term) + 4 > column:
                lines += [*_wrapped(term, width, 2, 4), first, *rest]
            else:
                lines += [f"  {term}".ljust(column) + first.lstrip(), *rest]
        yield lines


def _wrapped(text: str, width: int, indent: int = 0, later_indent: int = 0) -> list[str]:
    """Wrap at spaces only. click's own wrapping would split a flag at its hyphens."""
    return textwrap.wrap(
        text,
        max(width, 20),
        initial_indent=" " * indent,
        subsequent_indent=" " * later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
