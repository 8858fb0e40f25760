import os
import subprocess

import pytest

from okstra.providers.base import AgentOptions
from okstra.providers.placeholders import MAX_ARGUMENT_BYTES, fill, takes_prompt
from okstra.providers.settings import CannotStart
from tests.support import agent

AWKWARD = 'it\'s "so"  $(touch a) `touch b` $HOME \\ * {model} {prompt}; é\n# and more\n.'
SHOW = "printf '[%s]'"


def run(command, prompt, folder):
    invocation = fill(command, AgentOptions(prompt=prompt, model="m"))
    env = {"PATH": os.defpath} | invocation.env
    return subprocess.check_output(invocation.argv, env=env, cwd=folder).decode()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["printf", "[%s]", "{prompt}", "{model}"], "[@][m]"),
        (["printf", "[%s]", "--ask={prompt}"], "[--ask=@]"),
        (["sh", "-ec", f"{SHOW} {{prompt}}"], "[@]"),
        (["env", "bash", "-o", "pipefail", "-c", f'{SHOW} "{{prompt}}"'], "[@]"),
        (["bash", "-euo", "pipefail", "-c", f"{SHOW} {{prompt}} {{model}}"], "[@][m]"),
        (["sh", "-c", f'{SHOW} "$1"', "sh", "{prompt}"], "[@]"),
        (f"{SHOW} {{prompt}} {{model}}", "[@][m]"),
        (f'{SHOW} "Do: {{prompt}}"', "[Do: @]"),
        (f"{SHOW} 'Do: {{prompt}}'", "[Do: @]"),
        (f"{SHOW} \"it's\" \\' {{prompt}}", "[it's]['][@]"),
        (f"# it's a comment\n{SHOW} {{prompt}}", "[@]"),
        (f"printf %s \"$({SHOW} '{{prompt}}')\"", "[@]"),
        ("sh -c 'printf \"[%s]\" {prompt}'", "[@]"),
        (f'sh -c "{SHOW} {{prompt}}"', "[@]"),
        (f'prompt=x; {SHOW} "${{prompt}}" {{prompt}}', "[x][@]"),
    ],
)
def test_the_prompt_stays_one_argument_and_no_shell_parses_it(tmp_path, command, expected):
    assert run(command, AWKWARD, tmp_path) == expected.replace("@", AWKWARD)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["printf", "[%s]", "{prompt}"], "[ --yolo]"),
        (f'{SHOW} -p "{{prompt}}"', "[-p][ --yolo]"),
        (["printf", "[%s]", "--", "{prompt}"], "[--][--yolo]"),
        (["printf", "[%s]", "--ask={prompt}"], "[--ask=--yolo]"),
    ],
)
def test_a_prompt_never_becomes_an_option(tmp_path, command, expected):
    assert run(command, "--yolo", tmp_path) == expected


def test_a_prompt_that_no_shell_would_fill_in_is_refused():
    with pytest.raises(CannotStart, match="read the variable OKSTRA_PROMPT"):
        fill("agent <<'END'\n{prompt}\nEND", AgentOptions(prompt="x"))


def test_a_shell_variable_named_prompt_is_no_placeholder():
    assert not takes_prompt('prompt=$(cat); agent "${prompt}"')


def test_the_longest_prompt_that_is_accepted_does_start(tmp_path):
    prompt = "x" * MAX_ARGUMENT_BYTES

    assert run(["printf", "%s", "{prompt}"], prompt, tmp_path) == prompt


@pytest.mark.parametrize("command", [["x", "{prompt}"], "x {prompt}"])
@pytest.mark.parametrize(
    ("prompt", "cause"),
    [("é" * (MAX_ARGUMENT_BYTES // 2 + 1), "too long"), ("a\0b", "NUL")],
    ids=["long", "nul"],
)
def test_a_prompt_that_cannot_be_an_argument_is_refused(command, prompt, cause):
    with pytest.raises(CannotStart, match=cause + r".*write \{promptPath\}"):
        fill(command, AgentOptions(prompt=prompt))


def test_a_command_that_names_its_prompt_gets_none_on_stdin(project):
    project.define_providers(text="printf %s {prompt}; cat", path="cat {promptPath} -")
    too_long = agent("long", "text", prompt="x" * (MAX_ARGUMENT_BYTES + 1))

    refused = project.dispatch([too_long])
    rows = project.dispatch([agent(name, name, prompt=AWKWARD) for name in ("text", "path")]).rows

    assert refused.code == 2
    assert "{promptPath}" in refused.stderr
    assert [project.read(row["resultPath"]) for row in rows.values()] == [AWKWARD, AWKWARD]
