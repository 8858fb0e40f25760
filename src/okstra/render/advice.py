"""What the user may do next, with the command for it."""

import shlex
from dataclasses import dataclass

from okstra.util.text import printable


@dataclass(frozen=True)
class Advice:
    text: str
    command: str


def command_line(*arguments: str) -> str:
    return printable(shlex.join(arguments)).replace("\n", " ")
