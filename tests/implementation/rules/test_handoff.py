import json
from datetime import UTC, datetime
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from okstra.contracts.findings import SEVERITIES, ReportedFinding
from okstra.contracts.goal import Goal, StageGoal
from okstra.contracts.handoff import MAX_HANDOFF_BYTES
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.contracts.receipt import Evidence, Review, StageResult, StageStatus
from okstra.handoff.files import read_json
from okstra.handoff.lint import lint_handoff
from okstra.implementation.rules.handoff import unit_handoff

NOW = datetime(2026, 3, 4, 10, 15, tzinfo=UTC)
OLD, HEAD = "fedcba9876543210abcd" * 2, "0123456789abcdef0123" * 2
RUN = "Shop_2/Fix-PAY-17/implementation-001"
STATUSES = [status for part in get_args(StageStatus) for status in get_args(part)]


def ran(exit_code, commit=HEAD, command="pytest", message=None):
    digest, log = f"sha256:{'0a' * 32}", ".okstra/tasks/Shop_2/checks/s1-001.log"
    return Evidence(
        command=command,
        commit=commit,
        exit_code=exit_code,
        message=message,
        output_digest=digest,
        log_path=log,
    )


def handoff_of(write_paths=("src",), checks=("pytest",), **keys):
    unit = StageGoal(stage=1, title="Charge once", write_paths=write_paths, checks=checks)
    keys = {"status": "done", "head_commit": HEAD, "branch": f"okstra/{RUN}-s1", **keys}
    result = StageResult(stage=1, title=unit.title, **keys)
    return unit_handoff(Goal(objective="Pay", criteria=[], units=[unit]), unit, result, RUN, NOW)


def errors(handoff):
    return [found for found in lint_handoff(handoff) if found.severity == "error"]


@pytest.mark.parametrize("status", STATUSES)
@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        pytest.param([ran(1, OLD), ran(0)], ("pass", 0), id="fixed"),
        pytest.param([ran(2), ran(0, OLD)], ("fail", 2), id="passed-on-another-commit"),
        pytest.param([ran(0, OLD)], ("not_run", None), id="stale"),
        pytest.param([ran(None)], ("not_run", None), id="timed-out"),
        pytest.param([ran(0, message="its QA-RESULT is FAIL")], ("not_run", None), id="said-fail"),
        pytest.param([], ("not_run", None), id="never-ran"),
    ],
)
def test_only_the_run_on_the_head_counts_and_nothing_warns(status, evidence, expected):
    handoff = handoff_of(status=status, evidence=evidence, changed=["src/pay.py"])

    assert [(row["status"], row["exit_code"]) for row in handoff["verification"]] == [expected]
    assert bool(handoff["state"]["blocked"]) == (status != "done")
    assert lint_handoff(handoff) == []


@pytest.mark.parametrize(
    ("write_paths", "changed", "profile", "scope"),
    [
        (["./src/", "src"], ["src/a.py"], "full", ["src"]),
        (["."], ["a.py", "b/c.py"], "full", ["a.py", "b/c.py"]),
        (["src/*.py"], ["src/a.py"], "full", ["src/*.py", "src/a.py"]),
        (["src"], [], "minimal", ["src"]),
        (["."], [], "minimal", None),
    ],
)
def test_the_scope_covers_what_changed(write_paths, changed, profile, scope):
    handoff = handoff_of(write_paths, changed=changed)

    assert (handoff["profile"], handoff.get("scope", {}).get("paths")) == (profile, scope)
    assert [source["path"] for source in handoff.get("sources", [])] == changed


@pytest.mark.parametrize(("padding", "count"), [("", 11_000), ("😀" * 500, 500)])
def test_a_huge_stage_stays_within_the_limits(tmp_path, padding, count):
    many = [f"{number}{padding}" for number in range(count)]
    handoff = handoff_of(many, many, changed=many, violations=many)
    (tmp_path / "h.json").write_text(json.dumps(handoff, indent=4))

    assert errors(read_json(tmp_path / "h.json", "handoff", MAX_HANDOFF_BYTES)) == []


@st.composite
def any_text(draw):
    odd = st.sampled_from(["", " ", "\ufeff", "\x1b[0m", "TBD", "한", "\udcff"])
    return draw(odd) * draw(st.sampled_from([0, 1, 2500])) + draw(st.just("") | st.text())


texts = any_text()
paths = st.lists(
    st.one_of(texts, st.text("aC:./\\*", max_size=6), st.sampled_from([".", "./C:x", "a/**"])),
    max_size=4,
)
commands = st.one_of(st.just("pytest"), texts)
commits = st.sampled_from([OLD, HEAD, " "])
findings = st.builds(ReportedFinding, id=texts, summary=texts, severity=st.sampled_from(SEVERITIES))
reviews = st.builds(
    Review,
    reviewer=texts,
    commit=commits,
    answered=st.booleans(),
    findings=st.lists(findings, max_size=2),
)
units = st.builds(
    StageGoal,
    stage=st.integers(0, 200),
    title=texts,
    write_paths=paths,
    checks=st.lists(commands, max_size=3),
    hold_reason=st.none() | texts,
)
results = st.builds(
    StageResult,
    stage=st.integers(0, 200),
    title=texts,
    status=st.sampled_from(STATUSES),
    message=st.none() | texts,
    head_commit=st.none() | commits,
    changed=paths,
    summary=texts,
    violations=st.lists(texts, max_size=2),
    conditions=st.lists(texts, max_size=2),
    out_of_plan_edits=st.lists(st.builds(OutOfPlanEdit, path=texts, reason=texts), max_size=2),
    evidence=st.lists(
        st.builds(ran, st.none() | st.integers(-9, 2), commits, commands, st.none() | texts),
        max_size=4,
    ),
    reviews=st.lists(reviews, max_size=2),
)


@settings(max_examples=200)
@given(texts, units, results, texts)
def test_any_unit_lints_without_an_error(objective, unit, result, run_id):
    goal = Goal(objective=objective, criteria=[], units=[unit])
    stored = json.dumps(unit_handoff(goal, unit, result, run_id, NOW), ensure_ascii=False).encode()

    assert errors(json.loads(stored)) == []
