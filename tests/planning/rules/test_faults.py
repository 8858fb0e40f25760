import pytest

from okstra.planning.rules.faults import placeholder_faults
from okstra.planning.rules.placeholders import placeholder_in
from tests.planning.rules.edited import assert_each_starts, faults_of, question, stage

SURFACE = {"stage": 1, "kind": "stored-data", "preparationIds": ["PREP-001"]}
THREE_STAGES = {"stages[2]": stage(3), "requirementCoverage[0].coveredBy": "Stages 1-3"}


@pytest.mark.parametrize(
    "text",
    [
        "TBD",
        "todo",
        "**TODO**.",
        "...",
        "<what is checked>",
        "TODO: decide the format",
        "Retry after TBD seconds",
        "The limit is tbd.",
        "Add the TBD column",
        "Add a cache (TODO)",
        "echo TODO",
        'echo "TODO"',
        "Implement TBD",
        "Implement TODO",
        "TODO list the rollback steps",
        "TODO comment the code",
        "TBD/TODO",
        "All TBD",
        "TBD file",
        "Details: todo",
        "Todo later",
        "grep -q x y && echo TBD",
        "Run <your command> twice",
        "Call <...> first",
    ],
)
def test_placeholders(text):
    assert placeholder_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "remove the TODO comment in x.py",
        "Resolve the TODO in place_order",
        "No TODO is left",
        "TODO comments are gone",
        "Act on `# TODO: retry` in cart.py",
        "Start the TODO app",
        "Todo items are sorted by date",
        "Move docs/TODO to docs/tbd/list.md",
        "Close TBD-12",
        "! grep -rnE 'TODO|TBD' src",
        "! grep -rn TODO src",
        "todo/app.py",
        "Edit TODO.md and TODO_LIMIT",
        "Add a todo to the list",
        "Return List<Order> from GET /orders/<id> in a <div>",
        "sort <in >out",
    ],
)
def test_text_that_only_looks_like_a_placeholder(text):
    assert placeholder_in(text) is None


def test_placeholders_are_found_in_a_plan_of_the_wrong_shape():
    faults = placeholder_faults({"stages": [7, {"title": "TBD"}], "rollback": "TODO"})
    places = [fault.key.removeprefix("implementationPlanning.") for fault in faults]
    assert places == ["stages[1].title", "rollback"]


@pytest.mark.parametrize(
    ("place", "value", "fault"),
    [
        ("rollback[0].action", "TBD", '"TBD" is a placeholder'),
        ("stages[1].writePaths[0]", "src/<module>.py", '"<module>" is a placeholder'),
        ("stages[1].writePaths[0]", "/etc/hosts", '"/etc/hosts" is absolute'),
        ("stages[1].writePaths[0]", "~/x", '"~/x" is absolute'),
        ("stages[1].writePaths[0]", "C:/x", '"C:/x" is absolute'),
        ("stages[1].writePaths[0]", "a/../../b", '"a/../../b" climbs'),
        ("stages[1].writePaths[0]", "./.GIT/hooks", '"./.GIT/hooks" lies in .git'),
        ("stages[1].steps[0].files[0]", ".okstra/x", '".okstra/x" lies in .okstra'),
        ("stages[1].dependsOn[0]", 2, "stage 2 depends on itself"),
        ("stages[1].dependsOn[0]", 7, "stage 2 depends on stage 7, which is not there"),
        ("stages[1].conformance", {}, "give exactly one"),
        ("stages[1].conformance", {"script": "make", "exemption": "None"}, "give exactly one"),
        ("recommendedOption.name", "Other", 'no option is named "Other"'),
        ("tradeoffMatrix[1].option", "Other", 'no option is named "Other"'),
        ("requirementCoverage[2].id", "R-002", '"R-002" is a duplicate'),
        ("designSurfaceCoverage", [], "stage 1 touches stored-data"),
        ("designSurfaceCoverage[1]", SURFACE, "a second row"),
        ("designSurfaceCoverage[0].preparationIds[0]", "PREP-009", "designPreparation has no"),
    ],
)
def test_a_fault_is_named_at_its_place(place, value, fault):
    assert_each_starts(faults_of({place: value}), [f"{place}: {fault}"])


@pytest.mark.parametrize(
    "changes",
    [
        {"stages[1].writePaths": [".github/", ".gitignore", "a..b", "**/*.py"]},
        {"designSurfaceCoverage[1]": SURFACE | {"kind": "security"}},
        {
            "designPreparation[0].status": "needs-input",
            "designPreparation[0].clarificationId": "C-001",
        },
        THREE_STAGES | {"stages[1].dependsOn": [1, 3]},
    ],
)
def test_what_is_no_fault(changes):
    assert faults_of(changes, [question()]) == []


def test_every_fault_is_named_at_once():
    changes = {
        "optionCandidates[2]": {"name": "time window", "summary": "Again."},
        "stages[2]": stage(4),
        "designSurfaceCoverage[1]": SURFACE | {"stage": 3},
        "designPreparation[0].status": "needs-input",
    }
    assert_each_starts(
        faults_of(changes, [question(), question()]),
        [
            "optionCandidates[2].name",
            "clarificationItems[1].id",
            "stages[2].stage: found 4, expected 3",
            "stages[2]: no requirement cites",
            "designSurfaceCoverage[1].stage",
            "designPreparation[0].clarificationId",
        ],
    )


def test_a_dependency_cycle_is_refused_by_name():
    found = faults_of(THREE_STAGES | {"stages[0].dependsOn": [3], "stages[2].dependsOn": [2]})
    assert_each_starts(found, ["stages[0].dependsOn: a dependency cycle, stages 1 -> 3 -> 2 -> 1"])


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ({"stages[0].ticketIds": ["SHOP-1"]}, []),
        ({"stages[0].ticketIds": ["[TICKETID: SHOP-1]", "OPS-2"]}, []),
        ({"rollback[0].action": "Revert SHOP-1."}, []),
        ({}, ['implementationPlanning: the task\'s ticket "SHOP-1" is in no item']),
        (
            {"stages[0].ticketIds": ["SHOP-12"]},
            ["stages[0].ticketIds[0]", "implementationPlanning"],
        ),
        (
            {"stages[0].title": "[TICKETID: SHOP-1, X-9]"},
            ["stages[0].title: the task has no ticket"],
        ),
    ],
)
def test_tickets_are_kept_and_never_made_up(changes, faults):
    task = "[TICKETID: SHOP-1] Fix it; see OPS-2. Keep each [TICKETID: …]."
    assert_each_starts(faults_of(changes, task=task), faults)


def test_the_number_of_items_has_a_limit():
    (fault,) = faults_of({"rollback": [{"trigger": "It fails", "action": "Revert"}] * 4988})
    assert "5,001 items, and the limit is 5,000" in fault
