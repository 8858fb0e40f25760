"""Finding the project's scripts that a shell command runs, by reading the command line alone."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, pairwise

CANNOT_RUN = (126, 127)
"""The shell's exit codes for a program that it cannot run or find."""

_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*|coverage")
_INTERPRETER = re.compile(r"node|deno|bun|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|source|\.")
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|while|until|env|exec|command|time|timeout|nice"
    r"|uv|poetry|pipenv|pdm|hatch|bundle|npx|pnpm|yarn|xvfb-run|run",
    re.DOTALL,
)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_OUTPUT_CHECKERS = frozenset({"grep", "egrep", "fgrep", "rg", "diff", "cmp", "jq"})
_NAMED_AS_A_CHECK = re.compile(r"check|test|verif|valid|lint|smoke|conform|assert|\b(?:ci|qa)\b")
_CONFIG_OPTION = re.compile(r"--(?:config(?:-file)?|rcfile|settings)")
_SEPARATORS = ";&|()\n"
_MAX_DEPTH = 5


def scripts_run_by(checks: Iterable[str]) -> set[str]:
    """Return the scripts that the checks run, and the config files that they name.

    A module run with `-m` is listed under each path that it may have.
    """
    return {path for command in checks for path in _scripts(command, "", depth=0)}


def _scripts(
    command: str, folder: str, *, depth: int, is_under_test: bool = False
) -> Iterator[str]:
    if depth > _MAX_DEPTH:
        return
    for found in _SUBSTITUTION.finditer(command):
        yield from _scripts(found[1] or found[2] or "", folder, depth=depth + 1, is_under_test=True)
    steps = _simple_commands(_SUBSTITUTION.sub("_", command))
    for index, (words, _) in enumerate(steps):
        program, *arguments = words
        if program == "cd":
            folder = posixpath.join(folder, *arguments[:1])
        elif inner := _shell_line(program, arguments):
            yield from _scripts(inner, folder, depth=depth + 1, is_under_test=is_under_test)
        else:
            # In `python app.py | grep -q 42`, grep is the check, and app.py is what it tests.
            is_a_library = program in (".", "source") and index + 1 < len(steps)
            is_subject = is_under_test or is_a_library or _output_is_checked(steps[index:])
            paths = [*_run_by(program, arguments), *_configs(words)]
            for path in paths:
                if not is_subject or _NAMED_AS_A_CHECK.search(path.lower()):
                    yield posixpath.normpath(posixpath.join(folder, path))


def _simple_commands(command: str) -> list[tuple[list[str], str]]:
    """Split a command line into simple commands, each with the operator that follows it."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r<", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # An open quote, as in a comment or a here-document.
        tokens = re.findall(r"[;&|()\n]+|[^\s;&|()]+", command)
    steps, words = [], list[str]()
    for token in [*tokens, ";"]:
        if token.strip(_SEPARATORS) or not token:
            words.append(token)
            continue
        if words := list(dropwhile(_is_prefix, words)):
            steps.append((words, token))
        words = []
    return steps


def _is_prefix(word: str) -> bool:
    return word != "." and bool(_PREFIX.fullmatch(word))


def _output_is_checked(steps: Sequence[tuple[list[str], str]]) -> bool:
    """Whether the first command's output goes to a tool such as grep, which gives the verdict."""
    for (words, operator), (following, _) in pairwise(steps):
        if operator != "|" and not any(">" in word for word in words):
            return False
        if following[0] in _OUTPUT_CHECKERS:
            return True
    return False


def _shell_line(program: str, arguments: Sequence[str]) -> str | None:
    if not _SHELL.fullmatch(posixpath.basename(program)):
        return None
    return next((line for flag, line in pairwise(arguments) if re.fullmatch(r"-\w*c", flag)), None)


def _run_by(program: str, arguments: Sequence[str]) -> Iterator[str]:
    name = posixpath.basename(program)
    if "/" in program:
        yield program
    if _PYTHON.fullmatch(name):
        runs_no_file = {"-c"}
    elif _SHELL.fullmatch(name):
        runs_no_file = {"-n"}
    elif _INTERPRETER.fullmatch(name):
        runs_no_file = {"-e", "--eval", "-p", "-c", "--check", "-l"}
    else:
        return
    for word, following in pairwise([*arguments, ""]):
        if word in runs_no_file:
            return
        if word == "-m" and _PYTHON.fullmatch(name):
            module = following.replace(".", "/")
            yield from (f"{module}.py", f"{module}/__main__.py")
            return
        if not word.startswith("-"):
            yield word
            if "." in word or "/" in word:  # Else it may be an option's value, as in `-W error`.
                return


def _configs(words: Sequence[str]) -> Iterator[str]:
    names = {posixpath.basename(word) for word in words}
    short = "-c" if "pytest" in names else "-f" if "make" in names else None
    split = [part for word in words for part in word.split("=", 1)]
    for option, value in pairwise(split):
        if option == short or _CONFIG_OPTION.fullmatch(option):
            yield value
