import pytest

from tests.implementation.test_stages import part
from tests.shop import CHECK


@pytest.mark.parametrize(
    ("command", "task_type", "flags"),
    [
        ("plan", "implementation-planning", ["--workers", "ed", "--rounds", "1"]),
        ("implement", "implementation", ["--executor", "ed", "--check", CHECK, "--no-canary"]),
    ],
)
def test_a_short_command_is_its_type_of_run(shop, project, command, task_type, flags):
    shop.agent("ed")
    given = ["Make add add.", *flags, "--dry-run", "--json"]

    short = project.okstra(command, *given)

    assert (short.code, short.json["taskType"]) == (0, task_type)
    assert short.json == project.okstra("run", "--type", task_type, *given).json


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "Add.", "--check", "true"], "No such option"),
        (["implement", "Add.", "--rounds", "1"], "No such option"),
        (["plan"], "give TASK, or --brief FILE"),
        (["implement"], "give a task and --check, or --plan REPORT"),
    ],
)
def test_each_takes_only_its_own_flags(shop, project, arguments, cause):
    done = project.okstra(*arguments)

    assert done.code == 2
    assert cause in done.stderr


def test_implement_takes_an_approved_plan(shop, project):
    plan = shop.approved(part(1))
    shop.agent("ed")

    done = project.okstra("implement", "--plan", str(plan), "--executor", "ed", "--dry-run")

    assert done.stdout.startswith("implementation in 1 stage")
