import json
import shutil

import pytest

from tests.support import FIXTURES

CASES = FIXTURES / "handoff-cases"
SECRET = "aB3dE5gH7jK9mN1pQ2"
HELD = ("handoff.json", "--manifest", "manifest.json")


@pytest.fixture
def lint(project):
    """Runs beside a valid handoff and its manifest."""
    shutil.copytree(CASES / "01-valid-full", project.root, dirs_exist_ok=True)
    return lambda *arguments, **options: project.okstra("lint", *arguments, **options)


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_it_agrees_with_the_linter_of_sortie_dogs(project, case):
    expected = json.loads((case / "expected.json").read_text())

    outcome = project.okstra("lint", *expected["args"], cwd=case)

    assert outcome.code == expected["exit"]
    assert [row["code"] for row in outcome.json] == expected["codes"]


@pytest.mark.parametrize(
    ("arguments", "code", "starts"),
    [
        (["handoff.json"], 0, []),
        (HELD, 0, ["handoff[0] /changedPaths M007_CHANGED_PATHS_MISSING warning"]),
        ([*HELD, "--strict", "--quiet", "--format", "json"], 1, []),
        (
            [*HELD, "--changed-path", "b", "--changed-paths-from", "-"],
            1,
            ["handoff[0] /changedPaths/1 M005_CHANGED_PATH_NOT_WRITABLE error"],
        ),
        (
            ["handoff.json", "list.json", "--manifest", "list.json"],
            1,
            ["manifest / schema_type error", "handoff[1] / schema_type error"],
        ),
        (["list.json", "--manifest", "absent"], 2, ["handoff[0] / schema_type error"]),
        ([*HELD, "list.json", "--changed-path", ".."], 2, ["handoff[1] / schema_type error"]),
        (["list.json", "--manifest", "a", "--manifest", "b"], 2, []),
        (["list.json", "--changed-path", "--strict"], 2, []),
        ([], 2, []),
    ],
)
def test_text_and_exit_codes(project, lint, arguments, code, starts):
    project.write("list.json", "[]")

    outcome = lint(*arguments, input="src/pay.py\r\n\n./src//pay.py\n")

    assert (outcome.code, bool(outcome.stderr)) == (code, code == 2)
    assert [" ".join(line.split()[:4]) for line in outcome.stdout.splitlines()] == starts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("\ufeff{}", "BOM", id="bom"),
        pytest.param("[NaN]", "not valid JSON", id="nan"),
        pytest.param("", "is empty", id="empty"),
        pytest.param("```json\n{}\n```", "Markdown fence", id="fenced"),
        pytest.param("{} // Done", "no comments", id="comment"),
        pytest.param("[1,\n]", "comma", id="trailing-comma"),
        pytest.param("9" * 5000, None, id="long-number"),
        pytest.param("[" * 32 + "1" + "]" * 32, None, id="deep-enough"),
        pytest.param("[" * 33 + "]" * 33, "32 levels", id="too-deep"),
        pytest.param("[" * 500_000, "32 levels", id="far-too-deep"),
        pytest.param(str([0] * 10_000), None, id="long-enough"),
        pytest.param(str([0] * 10_001), "10,000 items", id="too-long"),
        pytest.param("0".ljust(2 * 2**20), None, id="big-enough"),
        pytest.param("0".ljust(2 * 2**20 + 1), "2,048 KiB", id="too-big"),
    ],
)
def test_what_counts_as_json_within_the_limits(project, lint, text, cause):
    project.write("odd.json", text)

    outcome = lint("odd.json")

    assert outcome.code == (2 if cause else 1)
    assert (cause or "schema_type") in outcome.stderr + outcome.stdout


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        pytest.param(["a" * 512], 0, id="long-enough"),
        pytest.param(["a" * 513], 2, id="too-long"),
        pytest.param([*range(10_000), 0], 0, id="repeats-are-free"),
        pytest.param(range(10_001), 2, id="too-many"),
        pytest.param([""] * (2**20 + 2), 2, id="too-big"),
    ],
)
def test_the_limits_of_changed_paths(project, lint, lines, code):
    project.write("changed.txt", "\n".join(map(str, lines)))

    assert lint("handoff.json", "--changed-paths-from", "changed.txt").code == code


def test_input_is_never_echoed(project, lint):
    handoff = json.loads(project.read("handoff.json"))
    project.write("a.json", json.dumps(handoff | {SECRET: 1, "profile": SECRET}))
    project.write("b.json", json.dumps(handoff | {"ext": {SECRET: 1, "a\n\x1b\ud800": SECRET}}))
    project.write("c.json", f"{{{SECRET}")

    outcome = lint("a.json", "b.json", "c.json", SECRET, "--changed-path", f"/{SECRET}")

    assert (len(outcome.stdout.splitlines()), len(outcome.stderr.splitlines())) == (4, 3)
    assert "/ext/a\\n\\u001b\\ud800 H009" in outcome.stdout
    assert SECRET not in outcome.stdout + outcome.stderr
