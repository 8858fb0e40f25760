"""A damaged file in `$OKSTRA_HOME` is reported or passed over, and never ends a command."""

import json

from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from okstra.contracts.machine import Claimant
from okstra.observe.cost_history import history_folder
from okstra.supervisor.machine.rules import Entry, obstacle_to
from okstra.upkeep.costs import cost_report
from tests.fuzz.mutation import as_json_lines, damaged, garbled, json_lines, mutated, stored
from tests.fuzz.properties import fuzzing, survives_storage

[COSTS] = stored("costs/*.jsonl")
[CLAIMS] = stored("claims.json")


@fuzzing
@given(
    text=mutated(json_lines(COSTS)).map(as_json_lines) | garbled(COSTS),
    by=st.sampled_from(["model", "project", "day"]),
)
def test_the_cost_history(root, text, by):
    history_folder().mkdir(exist_ok=True)
    (history_folder() / "run.jsonl").write_text(text, "utf-8")

    report = cost_report(root, None, by, {})

    assert survives_storage(report)
    assert report.total.attempts or report.problems or not text.strip()
    assert (report.total.cost_usd or 0) >= 0


@fuzzing
@given(damaged(json.loads(CLAIMS)))
def test_another_runs_claims(text):
    try:
        other = Claimant.model_validate_json(text)
    except ValidationError:
        return
    own = Claimant.model_validate_json(CLAIMS)
    entries = [Entry(claim, by) for by in (own, other) for claim in by.claims]

    # Whatever the other run says, this run's first job has the only place.
    assert obstacle_to(own.claims[1], entries) or own.claims[0].id in other.inside
