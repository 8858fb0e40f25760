"""The filling of `{model}`, `{variant}`, `{prompt}` and `{promptPath}` into a user's command.

A prompt holds whatever a repository or another agent wrote, so no shell may ever parse it. A script
gets a reference to a variable in its place, and the shell expands that into one word. A job's
`{item}` is filled in the same way.
"""

import re
import shlex
import sys
from collections.abc import Callable, Sequence

from okstra.contracts.jobs import ITEM
from okstra.providers.base import AgentOptions, Invocation
from okstra.providers.settings import CannotStart
from okstra.providers.shell_scripts import fill_script, position_of_script
from okstra.util.errors import BadInput

MAX_ARGUMENT_BYTES = (128 if sys.platform == "linux" else 384) * 1024 - 1
"""Linux limits each argument and variable. macOS limits their sum, in which a text may be twice."""

_VARIABLES = {"{prompt}": "OKSTRA_PROMPT", "{promptPath}": "OKSTRA_PROMPT_PATH"}
_PLACEHOLDER = re.compile(r"\{(?:model|variant)\}|(?<!\$)\{prompt(?:Path)?\}")
_ITEM = re.compile(rf"(?<!\$){re.escape(ITEM)}")
_STARTS_A_WORD = re.compile(r"""(?:^|\s)(--\s+)?["']?\{prompt\}""")


def takes_prompt(command: str | Sequence[str]) -> bool:
    """Return whether a command names its prompt, and so does not get it on stdin."""
    return not _VARIABLES.keys().isdisjoint(_PLACEHOLDER.findall(_as_text(command)))


def takes_prompt_text(command: str | Sequence[str]) -> bool:
    return "{prompt}" in _PLACEHOLDER.findall(_as_text(command))


def fill(command: str | Sequence[str], job: AgentOptions) -> Invocation:
    """Make the command line. Raises `CannotStart` if the prompt cannot be an argument."""
    prompt = _not_an_option(job.prompt, command) if takes_prompt_text(command) else ""
    values = {
        "{model}": job.model or "",
        "{variant}": job.variant or "",
        "{prompt}": prompt,
        "{promptPath}": job.prompt_path,
    }
    if isinstance(command, str):
        words, script_at = ["/bin/sh", "-c", command], 2
        values |= {name: shlex.quote(values[name]) for name in ("{model}", "{variant}")}
    else:
        words = list(command)
        for name in ("{model}", "{variant}"):
            words = words if values[name] else _without_option(words, name)
        script_at = position_of_script(words)
    # Each word is filled in one pass, so that a placeholder within a value stays as it is.
    argv = [_PLACEHOLDER.sub(lambda found: values[found[0]], word) for word in words]
    if script_at > 0:
        try:
            script = fill_script(words[script_at], _PLACEHOLDER, _VARIABLES)
        except BadInput as error:
            raise CannotStart("the provider's command cannot be filled in", str(error)) from None
        argv[script_at] = _PLACEHOLDER.sub(lambda found: values[found[0]], script)
    needs_variable = script_at > 0 and takes_prompt_text(words[script_at])
    env = {_VARIABLES["{prompt}"]: prompt} if needs_variable else {}
    if prompt:
        _check_fits(prompt, [*argv, *map("=".join, env.items())])
    return Invocation(argv, env)


def fill_item(command: str | Sequence[str]) -> Callable[[str], list[str]]:
    """Return a function that makes a job's command line for an item, which stays one word."""
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    script_at = 2 if isinstance(command, str) else position_of_script(words)
    if script_at > 0:
        words[script_at] = fill_script(words[script_at], _ITEM, {ITEM: "OKSTRA_ITEM"})
    return lambda item: [
        word if position == script_at else word.replace(ITEM, item)
        for position, word in enumerate(words)
    ]


def _as_text(command: str | Sequence[str]) -> str:
    return command if isinstance(command, str) else " ".join(command)


def _not_an_option(prompt: str, command: str | Sequence[str]) -> str:
    """Put a space before a prompt such as "--yolo" or "- a list", unless `--` precedes it."""
    is_exposed = any(not found[1] for found in _STARTS_A_WORD.finditer(_as_text(command)))
    return f" {prompt}" if is_exposed and prompt.startswith("-") else prompt


def _check_fits(prompt: str, words: Sequence[str]) -> None:
    cure = "write {promptPath} in place of {prompt} in the provider's command"
    if "\0" in prompt:
        raise CannotStart("the prompt holds a NUL character, which no argument can", cure)
    if (size := max(len(word.encode(errors="replace")) for word in words)) > MAX_ARGUMENT_BYTES:
        raise CannotStart(
            f"the prompt is too long for one argument: it takes {size:,} bytes, and the "
            f"system's limit is {MAX_ARGUMENT_BYTES:,}",
            cure,
        )


def _without_option(command: list[str], placeholder: str) -> list[str]:
    """Drop an option that has no value, such as `--model {model}` or `--model={model}`."""
    words = command[:1]
    for word in command[1:]:
        if word == placeholder and words[-1].startswith("-"):
            words.pop()
        elif not (word.startswith("-") and placeholder in word):
            words.append(word)
    return words
