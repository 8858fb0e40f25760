"""From a review to a posted fix, with no path or run id typed."""

import json
import shlex
import sys

import pytest

from tests.panel import MODEL, Panel, analysis, finding
from tests.tools.mock_forge import MockGitHub

pytestmark = pytest.mark.real_cli

PARSE = '''"""Reading a size that a person has typed."""

UNITS = {"B": 1, "kB": 1000, "MB": 1000**2, "KiB": 1000, "MiB": 1024**2}


def parse_size(text):
    number, unit = text.split()
    if unit not in UNITS:
        raise ValueError(f"unknown unit: {unit}")
    return int(float(number)) * UNITS[unit]
'''
TESTS = """from {package}.parse import parse_size


def test_a_kibibyte():
    assert parse_size("1 KiB") == 1024


def test_a_fraction():
    assert parse_size("1.5 kB") == 1500
"""
KIBIBYTE = ('"KiB": 1000', '"KiB": 1024')
FRACTION = ("int(float(number)) * UNITS[unit]", "round(float(number) * UNITS[unit])")


def findings_in(path):
    def one(title, summary, line, quote, severity):
        return finding(summary, path, line, quote, severity=severity) | {"title": title}

    return [
        one(
            "A KiB is counted as 1000 bytes",
            "UNITS gives KiB the factor of kB.",
            3,
            KIBIBYTE[0],
            "high",
        ),
        one(
            "The fraction of a size is dropped",
            "It is cut before scaling, so 1.5 kB is 1000.",
            10,
            FRACTION[0],
            "high",
        ),
        one(
            "Units must be typed in their exact case",
            "A lower-case mb raises ValueError.",
            8,
            "unit not in UNITS",
            "low",
        ),
    ]


def fixing_turns(path, package):
    def edit(old, new):
        return {"call": ["Edit", {"file_path": path, "old_string": old, "new_string": new}]}

    tests = {"file_path": "tests/test_parse.py", "content": TESTS.format(package=package)}
    return [
        {"read": path},
        edit(*KIBIBYTE),
        edit(*FRACTION),
        {"call": ["Write", tests]},
        {"answer": "Done."},
    ]


def go_through_the_loop(project, mock_model, okstra, git, package="shop", path="shop/parse.py"):
    found, script = findings_in(path), project.home / "script.json"

    def model_answers(turns=None, **answers):
        script.write_text(json.dumps(answers))
        (project.home / "port").unlink(missing_ok=True)
        command = shlex.join([sys.executable, str(MODEL), str(script)])
        mock_model("--reply-command", command, turns=turns)

    def succeeds(line):
        done = okstra(*shlex.split(line))
        assert done.code == 0, done.stdout + done.stderr
        return done.stdout

    origin = project.home / "origin.git"
    git("clone", "-q", "--bare", ".", str(origin))
    git("remote", "add", "origin", origin.as_uri())
    git("checkout", "-qb", "parse-size")
    project.write(path, PARSE)

    model_answers(analysis=analysis(*found))
    assert "All 3 findings were confirmed" in succeeds("review")
    assert "1.5 kB is 1000" in succeeds("show F-002")
    assert "exact case" in succeeds('dismiss F-003 --reason "mb would be millibits"')

    model_answers(fixing_turns(path, package))
    fixed = succeeds('fix F-001 F-002 --check "pytest -q"')
    assert fixed.count("fails without the fix, and passes with it") == 2
    assert project.read(path) == PARSE
    assert f"+    return {FRACTION[1]}" in succeeds("diff")
    succeeds("apply")
    assert project.read(path) == PARSE.replace(*KIBIBYTE).replace(*FRACTION)

    model_answers(analysis=analysis(found[2]), reverify={"": "DISAGREE counter-evidence"})
    assert "0 still open, 2 fixed" in succeeds("review --since-last --fail-on high")

    git("add", "-A")
    git("commit", "-qm", "Read sizes")
    git("push", "-q", "origin", f"HEAD:{MockGitHub.ref}")
    forge = MockGitHub(origin)
    project.env |= forge.env
    try:
        model_answers(
            analysis=analysis(finding("A size with no space raises", path, 7, "text.split()"))
        )
        succeeds("review --pr 12 --post")
        assert "Nothing new to post" in succeeds("post")
    finally:
        forge.close()
    assert ([note.place["line"] for note in forge.inline], forge.broken_rules) == ([7], [])

    model_answers(analysis="`parse_size` multiplies the number by its unit's factor.")
    assert "its unit's factor" in succeeds('ask "How does a typed size become bytes?"')


def test_the_daily_loop(project, mock_model):
    project.write("conftest.py", "")  # It puts the project on pytest's path.
    panel = Panel(project)
    panel.commit()

    go_through_the_loop(project, mock_model, project.okstra, panel.git)
