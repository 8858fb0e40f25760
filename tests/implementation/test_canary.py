from pathlib import Path

import pytest

from okstra.contracts.goal import Criterion, Goal, StageGoal
from okstra.contracts.isolation import FileDiff
from okstra.git.canary import INVALID_TEXT, make_invalid
from okstra.implementation.rules.changes.canary import canary_paths
from okstra.implementation.rules.goals.judging import unproven
from tests.implementation.test_stages import build, part
from tests.shop import CHECK, MEND, MENDED, ending, receipt_of


@pytest.mark.parametrize(
    ("changed", "invalid"),
    [
        ("a.py README.md tests/test_a.py tests/data/a.json", "README.md a.py"),
        ("a.py pyproject.toml conftest.py check.sh", "a.py"),
        ("pyproject.toml CHANGELOG.md tests/conftest.py", "CHANGELOG.md pyproject.toml"),
        ("docs/use.md tests/test_a.py", "docs/use.md"),
        ("tests/test_a.py tests/conftest.py", "tests/conftest.py tests/test_a.py"),
        ("package.json package-lock.json", "package-lock.json package.json"),
        ("Makefile .gitignore", ".gitignore Makefile"),
        ("flask/testing.py NEWS tests/testing.py", "NEWS flask/testing.py"),
        (".gitmodules", ""),
    ],
)
def test_which_files_are_made_invalid(changed, invalid):
    diffs = [FileDiff(path=path, kind="modified") for path in changed.split()]

    assert canary_paths(diffs, ["sh check.sh"]) == invalid.split()


def test_no_link_is_written_through_and_a_deleted_file_comes_back(tmp_path):
    users, project = tmp_path.resolve() / "users", tmp_path.resolve() / "project"
    for folder in (users, project, project / "was_a_file"):
        folder.mkdir()
    (users / "own").write_text("mine")
    (project / "link").symlink_to(users / "own")
    (project / "was_a_folder").symlink_to(users)

    make_invalid(project, ["link", "was_a_folder/own", "was_a_file", "old/gone.py"])

    assert (users / "own").read_text() == "mine"
    assert {(project / name).read_text() for name in ("link", "old/gone.py")} == {INVALID_TEXT}


def test_a_check_that_ignores_the_change_is_a_condition_to_the_end(shop):
    shop.agent("ed", implement=MEND)

    done = shop.start("Add.", "--check", f"{CHECK} | cat")

    assert ending(done) == (0, "conditional")
    [condition] = receipt_of(done)["conditions"]
    assert "no check depends on the change" in condition
    assert shop.file_on(done.json["branch"], "calc.sh") == MENDED
    assert (INVALID_TEXT in shop.git("log", "--all", "-p"), shop.worktrees()) == (False, [])
    shop.assert_valid()
    assert ending(shop.close("final-verification", "--workers", "ed")) == (0, "conditional")


def test_the_receipt_says_that_it_was_skipped(shop):
    shop.agent("ed", implement=MEND)

    done = shop.start("Add.", "--check", "true", "--no-canary")

    assert ending(done) == (0, "passed")
    assert "canary" not in [row["dutyId"] for row in done.rows.values()]
    page = Path(done.json["reportDataPath"].replace("data.json", "md")).read_text()
    assert "canary was skipped" in page


@pytest.mark.parametrize(
    ("implement", "check", "result"),
    [
        pytest.param("rm notes.txt", "test ! -e notes.txt", "caught", id="a-deletion"),
        pytest.param(
            "echo true > tests/test_b.sh", "sh tests/test_b.sh", "caught", id="a-new-test"
        ),
        pytest.param("echo true > tests/test_b.sh", "true", "missed", id="a-test-that-never-runs"),
        pytest.param(MEND, f"{CHECK} 2> /dev/null", "caught", id="a-silent-check"),
        pytest.param(MEND, "git diff --exit-code", "missed", id="a-check-for-a-clean-tree"),
        pytest.param(
            MEND, "echo >> ~/runs; [ $(wc -l < ~/runs) = 2 ]", "inconclusive", id="a-stateful-check"
        ),
        pytest.param(
            MEND, f'[ "$OKSTRA_DUTY" != canary ] || sleep 600; {CHECK}', "inconclusive", id="a-hang"
        ),
    ],
)
def test_only_a_check_that_fails_is_proof(shop, implement, check, result):
    shop.agent("ed", implement=implement)

    done = shop.start("Add.", "--check", check, "--timeout", "5")

    [run] = receipt_of(done)["canary"]["runs"]
    has_doubts = any("depends on the change" in text for text in receipt_of(done)["conditions"])
    assert (done.code, run["result"], has_doubts) == (0, result, result != "caught")


@pytest.mark.parametrize(("second", "result"), [(CHECK, "caught"), ("true", "inconclusive")])
def test_a_check_that_fails_in_any_copy_leaves_the_proof_to_the_others(shop, second, result):
    shop.agent("ed", implement=MEND)

    done = shop.start("Add.", "--check", "git symbolic-ref HEAD", "--check", second)

    assert [run["result"] for run in receipt_of(done)["canary"]["runs"]] == [result]
    shop.assert_valid()


def test_yaml_does_not_accept_the_invalid_text():
    yaml = pytest.importorskip("yaml")

    with pytest.raises(yaml.YAMLError):
        yaml.safe_load(INVALID_TEXT)


def test_a_tested_stage_does_not_vouch_for_an_untested_one_of_an_earlier_run(shop):
    plan = shop.approved(part(1, checks=["true"]), part(2))
    build(shop, plan, "--stage", "1", "--no-canary")

    done = build(shop, plan)

    assert ending(done) == (0, "conditional")
    assert [run["result"] for run in receipt_of(done)["canary"]["runs"]] == ["missed", "caught"]


def test_a_stage_that_nothing_checks_is_a_condition():
    units = [
        StageGoal(stage=n, title="", write_paths=["."], checks=["true"] * (n - 1)) for n in (1, 2)
    ]
    goal = Goal(objective="", criteria=[Criterion(id="R-1", text="", stages=[1, 2])], units=units)

    assert list(unproven(goal, [1, 2])) == ["stage 1 has no check"]
