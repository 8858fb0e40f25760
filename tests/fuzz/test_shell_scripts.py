"""A script does with `{item}` what it does with a plain word, whatever the item holds.

A real shell is the oracle: it runs the script once with a word typed in, and once as filled in.
"""

import os
import re
import shlex
import subprocess

from hypothesis import given
from hypothesis import strategies as st

from okstra.providers.placeholders import fill_item
from okstra.util.errors import BadInput
from tests.fuzz.mutation import garbled
from tests.fuzz.properties import can_be_shown, fuzzing

ITEM = '-n it\'s "so"  $(echo a) `echo b` $HOME \\ * {item}; é\n# END\n.'
WORD = "PLAIN"
PIECES = [
    *("{item}", "'{item}'", '"{item}"', "\"'{item}'\"", "'\"{item}\"'", "\\'{item}", '"\\"{item}"'),
    *('"${U:-{item}}"', "${U:-{item}}", "${U:-'{item}'}", "\"${U:-'{item}'}\"", '"${U:-"{item}"}"'),
    *('"$(printf %s {item})"', "\"`printf %s '{item}'`\"", "\"$(printf %s ')' '{item}')\""),
    *("a", "x#", "\\#", "'#'", "'\\'", '"\\\\"', "\\\\", '"\'"', "'\"'", "'`'", "'$('", "\\\n"),
    *("${#U}", "${U#x}", '"${U%%\'"\'}"', "${U:- #}", "${U:-)}", "${U:-(}", "${U:-a;b}", '"$"'),
    *("$((1<<2))", "$(( (1) ))", "$(echo case)", '"$\'"', "$#", "$(: # ')\n)", "${U:-<<}"),
]
BESIDE = [
    *("# it's", ": <<E\nit's\nE", ": <<'E'\n\"`\nE", ": <<-E\n\t'\n\tE", ": <<E\n\tE\n'\nE"),
    *("case a in (a) :;; esac", "case a in b|a) :;; c) ;; esac", "f() { :; }", "x='#'", ": 2>&1"),
    *(": $((1 << 2))", "for case in a; do :; done", ": <<''\n'\n", ": <<E\na\\\nE\n'\nE"),
]
AROUND = [
    lambda script: f"sh -c {shlex.quote(script)}",
    lambda script: f"X=1 bash -ec {shlex.quote(script)} 2>&1",
    lambda script: 'bash -c "' + re.sub(r'[$`"\\]', r"\\\g<0>", script) + '"',
    lambda script: f"eval {shlex.quote(script)}",
    lambda script: f"X=1 eval {shlex.quote(script)}",
    lambda script: f"command eval {shlex.quote(script)}",
    lambda script: f"(trap -- {shlex.quote(script)} EXIT)",
    lambda script: f'printf %s "$( {script}\n)"',
    lambda script: "x=`" + re.sub(r"[$`\\]", r"\\\g<0>", script) + '\n`; printf %s "$x"',
    lambda script: f"sh <<'END{len(script)}'\n{script}\nEND{len(script)}",
    lambda script: f"{{ {script}\n}} | cat",
    lambda script: f"case a in a) {script}\n;; esac",
    lambda script: f"if :; then {script}\nfi",
    lambda script: f"g{len(script)}() {{ {script}\n}}; g{len(script)}",
]


@st.composite
def scripts(draw):
    words = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)
    script = " ".join(["printf '[%s]'", *draw(st.lists(words, max_size=2)), "'{item}'"])
    for _ in range(draw(st.integers(0, 3))):
        beside = st.sampled_from(BESIDE).map(lambda other: lambda text: f"{other}\n{text}")
        script = draw(st.sampled_from(AROUND) | beside)(script)
    return script


def output_of(argv, folder):
    env = {"PATH": os.defpath, "OKSTRA_ITEM": ITEM}
    done = subprocess.run(argv, env=env, cwd=folder, input="", capture_output=True, text=True)
    return None if done.returncode or done.stderr else done.stdout


@fuzzing
@given(script=scripts(), shell=st.sampled_from(["sh", "bash"]))
def test_an_item_acts_as_a_plain_word_does(tmp_path_factory, script, shell):
    folder = tmp_path_factory.getbasetemp()
    expected = output_of([shell, "-c", script.replace("{item}", WORD)], folder)
    if expected is not None:
        filled = fill_item([shell, "-c", script])(ITEM)

        assert output_of(filled, folder) == expected.replace(WORD, ITEM)


@fuzzing
@given(scripts().flatmap(garbled))
def test_any_text_is_filled_or_refused(script):
    """These are never run. A NUL is refused before a script gets here."""
    try:
        filled = fill_item(script.replace("\0", ""))(ITEM)
    except BadInput as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
    else:
        assert "\0" not in filled[2]
        assert ITEM not in filled[2]
