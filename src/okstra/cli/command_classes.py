"""The subclasses of click that okstra's commands are made of. They hold what a help page shows."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import click


class Argument(click.Argument):
    """An argument with an explanation, for which click 8.2 has no place."""

    def __init__(self, names: Sequence[str], **keys: Any) -> None:
        explanation = keys.pop("help")
        super().__init__(names, **keys)
        self.help = explanation


class Command(click.Command):
    """A command whose docstring ends in `Examples:`, and then lines to type and `#` comments.

    `sections` maps headings to the flags that its help lists under them, separated by spaces.
    """

    def __init__(self, *args: Any, sections: Mapping[str, str] | None = None, **keys: Any) -> None:
        super().__init__(*args, **keys)
        self.sections = sections or {}

    @property
    def paragraphs(self) -> list[str]:
        """The summary, and then each paragraph of the description, as one line each."""
        description = inspect.cleandoc(self.help or "").partition("Examples:")[0]
        parts = [f"{self.short_help}." if self.short_help else "", *description.split("\n\n")]
        return [" ".join(part.split()) for part in parts if part.strip()]

    @property
    def examples(self) -> list[str]:
        return inspect.cleandoc((self.help or "").partition("Examples:")[2]).splitlines()

    def get_short_help_str(self, limit: int = 45) -> str:
        """Return the whole summary, where click would cut it at `limit`."""
        return self.paragraphs[0].removesuffix(".")

    def get_help(self, ctx: click.Context) -> str:
        from okstra.cli import help_page  # Imported late: a command that runs never needs it.

        return help_page.for_terminal(self, ctx)


class Group(Command, click.Group):
    """A command with subcommands, which it lists in the order of their definition."""

    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def summaries(self) -> Mapping[str, Mapping[str, str]]:
        """Return the summary of each subcommand, by heading and then by name."""
        return {"Commands": {name: sub.get_short_help_str() for name, sub in self.commands.items()}}
