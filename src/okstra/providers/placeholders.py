"""The filling of `{model}`, `{variant}`, `{prompt}` and `{promptPath}` into a user's command.

A prompt holds whatever a repository or another agent wrote, so no shell may ever parse it. A script
gets a reference to a variable in its place, and the shell expands that into one word. A job's
`{item}` is filled in the same way.
"""

import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence

from okstra.contracts.jobs import ITEM
from okstra.providers.base import AgentOptions, Invocation
from okstra.providers.settings import CannotStart
from okstra.util.errors import BadInput

MAX_ARGUMENT_BYTES = (128 if sys.platform == "linux" else 384) * 1024 - 1
"""Linux limits each argument and variable. macOS limits their sum, in which a text may be twice."""

_VARIABLES = {"{prompt}": "OKSTRA_PROMPT", "{promptPath}": "OKSTRA_PROMPT_PATH"}
_PLACEHOLDER = re.compile(r"\{(?:model|variant)\}|(?<!\$)\{prompt(?:Path)?\}")
_SHELL = re.compile(r"(?:\S*/)?(?:ba|da|k|z)?sh")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*")
_BEFORE_A_SCRIPT = re.compile(rf"(?:^|[\s;&|(]){_SHELL.pattern}(?:\s+-\S+)*\s+-[a-z]*c[a-z]*\s+$")
_SHELL_TOKEN = re.compile(rf"{_PLACEHOLDER.pattern}|(?<!\$)\{{item\}}|\$\(|(?<!\S)#|.", re.DOTALL)
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-?[ \t]*(?P<quote>['"\\]?)(?P<end>[A-Za-z_]\w*+)"""
    r"""[^\n]*\n(?P<body>.*?^\t*(?P=end)$)""",
    re.DOTALL | re.MULTILINE,
)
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
        script_at = _position_of_script(words)
    # Each word is filled in one pass, so that a placeholder within a value stays as it is.
    argv = [
        _fill_script(word, values, _VARIABLES)
        if position == script_at
        else _PLACEHOLDER.sub(lambda found: values[found[0]], word)
        for position, word in enumerate(words)
    ]
    needs_variable = script_at > 0 and takes_prompt_text(words[script_at])
    env = {_VARIABLES["{prompt}"]: prompt} if needs_variable else {}
    if prompt:
        _check_fits(prompt, [*argv, *map("=".join, env.items())])
    return Invocation(argv, env)


def fill_item(command: str | Sequence[str]) -> Callable[[str], list[str]]:
    """Return a function that makes a job's command line for an item, which stays one word."""
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    if (script_at := _position_of_script(words)) > 0:
        documents = _HERE_DOCUMENT.finditer(words[script_at])
        if any(found["quote"] and ITEM in found["body"] for found in documents):
            raise BadInput(
                f"{ITEM} cannot be filled into a here-document whose end is quoted; "
                "have the program read the variable OKSTRA_ITEM"
            )
        words[script_at] = _fill_script(words[script_at], {}, {ITEM: "OKSTRA_ITEM"})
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


def _position_of_script(words: Sequence[str]) -> int:
    """Return where the script is in a list such as `["bash", "-c", script]`, or else -1."""
    is_shell_option = False
    for position, word in enumerate(words):
        if is_shell_option and _SCRIPT_OPTION.fullmatch(word):
            return position + 1 if position + 1 < len(words) else -1
        takes_value = position > 0 and words[position - 1] == "-o"
        is_option = is_shell_option and (word.startswith("-") or takes_value)
        is_shell_option = is_option or bool(_SHELL.fullmatch(word))
    return -1


def _fill_script(script: str, values: Mapping[str, str], variables: Mapping[str, str]) -> str:
    """Fill a shell script, following its quotes so that each reference is one word."""
    parts: list[str] = []
    opened: list[tuple[str, bool]] = [("(", False)]
    """Each open quote, parenthesis or comment, and whether it holds an inner shell's script."""
    is_escaped = False
    bodies = [range(*found.span("body")) for found in _HERE_DOCUMENT.finditer(script)]
    for token in _SHELL_TOKEN.finditer(script):
        is_in_a_body = any(token.start() in body for body in bodies)  # Quotes are text there.
        text, (within, is_inner_script) = token[0], opened[-1]
        if text in variables:
            text = _reference(variables[text], within, is_inner_script=is_inner_script)
        elif text in values:
            text = values[text]
        elif is_escaped or is_in_a_body:
            pass
        elif text == {"(": ")", "#": "\n"}.get(within, within) and len(opened) > 1:
            opened.pop()
        elif (within == "(" and text in "\"'#") or (within in '("' and text in ("$(", within)):
            opened.append((text[-1], bool(_BEFORE_A_SCRIPT.search(script, 0, token.start()))))
        is_escaped = text == "\\" and not is_escaped and within in '("'
        parts.append(text)
    return "".join(parts)


def _reference(variable: str, within: str, *, is_inner_script: bool) -> str:
    word = f'${{{variable}+"${variable}"}}'  # It is one word both inside and outside "...".
    if is_inner_script and within in "\"'":
        # As in `sh -c 'agent {prompt}'`, where it is the inner shell that must expand it.
        return word if within == "'" else re.sub(r'[$"]', r"\\\g<0>", word)
    return f"'{word}'" if within == "'" else word
