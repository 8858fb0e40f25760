import os
import random
import re
import shlex
import subprocess

import pytest

from okstra.providers.placeholders import fill_item
from okstra.util.errors import BadInput

ITEM = '-n it\'s "so"  $(touch a) `touch b` $HOME \\ * {item}; é\n# END\n.'
SCRIPTS = [
    "show {item}",
    "show '{item}'",
    'show "{item}"',
    r"show \{item}",
    'show "${UNSET:-{item}}"',
    "echo $# $$ $((1 << 2)) >/dev/null\nshow '{item}'",
    "true;# it's {item}\nshow {item}",
    "printf %s \"`show '{item}'`\"",
    "printf %s \"$(case a in a) show '{item}';; esac)\"",
    "printf %s \"$( (true); show '{item}')\"",
    "cat <<END\n$(show '{item}')\nEND",
    ": <<A; : <<-'B-1'\nit's\nA\n\t\"\n\tB-1\nshow '{item}'",
    "sh <<END\nshow {item}\nEND",
    "bash -eu <<'END' 2>&1\nshow '{item}'\nEND",
    "sh -c \"show '{item}'\"",
    "sh -c 'show '{item}",
    "sh -c -- 'show {item}'",
    "sh -c \\\n 'show {item}'",
    "sh -c 'show \"$1\"' sh {item}",
    "bash -euo pipefail -c 'show {item}'",
    "\"$SHELL\" -c 'show {item}'",
    "trap 'show {item}' EXIT",
    "trap -- 'show {item}' EXIT",
    "X=1 command eval 'show {item}'",
    ": ${U:- #}; show '{item}'",
    ": \"${U%'\"'}\"; show '{item}'",
    ": <<E\n\tE\n'\nE\nshow '{item}'",
    "if true; then eval show {item}; fi",
    "bash -c \": \\$'it\\\\'s'; show \\$'{item}'\"",
]
WRAPPERS = [
    lambda script: f"sh -c {shlex.quote(script)}",
    lambda script: 'bash -c "' + re.sub(r'[$`"\\]', r"\\\g<0>", script) + '"',
    lambda script: f"eval {shlex.quote(script)}",
    lambda script: f'printf %s "$({script}\n)"',
]


def run(command, folder, item=ITEM):
    command = [word.replace("show", "printf [%s]") for word in fill_item(command)(item)]
    env = {"PATH": os.defpath, "SHELL": "bash", "OKSTRA_ITEM": item}
    return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_item_is_one_word_at_any_depth(tmp_path, script):
    choose = random.Random(script).choice
    for _ in range(4):
        assert run(script, tmp_path).stdout.rstrip("\n") == f"[{ITEM}]", script
        script = choose(WRAPPERS)(script)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "options", ["-euo pipefail -c", "-c -e", "-c --", "-O extglob -c", "+x -c", "--norc -Eeuc"]
)
def test_the_script_in_a_list_is_found_after_any_options(tmp_path, options):
    assert run(["env", "bash", *options.split(), "show {item}"], tmp_path).stdout == f"[{ITEM}]"


@pytest.mark.parametrize("script", ["sh -c {item}", "eval {item}"])
def test_an_item_may_be_the_whole_script(tmp_path, script):
    assert run(script, tmp_path, "echo a; echo b").stdout == "a\nb\n"


def test_a_shell_without_the_variable_stops(tmp_path):
    done = run("env -i /bin/sh -c 'echo out/{item}'", tmp_path)

    assert (done.returncode != 0, done.stdout, "OKSTRA_ITEM" in done.stderr) == (True, "", True)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("cat <<'E-1'\n{item}\nE-1", "whose end is quoted"),
        ("cat <<A; cat <<\\B\nA\n{item}\nB", "whose end is quoted"),
        ("eval " * 60 + "echo {item}", "nested too deeply"),
        ("$(" * 2000 + "{item}", "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_filled_is_refused(script, cause):
    with pytest.raises(BadInput, match=cause):
        fill_item(script)
