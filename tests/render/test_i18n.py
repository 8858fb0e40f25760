import re
from string import Formatter
from typing import get_args

import pytest

from okstra.contracts.base import Status
from okstra.contracts.convergence import Classification, DisagreeBasis
from okstra.contracts.findings import SEVERITIES, Language, TaskKind
from okstra.contracts.goal import Choice
from okstra.contracts.plan_gate import Fixability, GateCause, GateResult, ItemClass, StopReason
from okstra.contracts.planning import SurfaceKind
from okstra.contracts.receipt import ConformanceStatus, Outcome, StageStatus
from okstra.contracts.report import Caveat, CitationFault, Standing
from okstra.planning.report.next_steps import NextStep
from okstra.render.i18n import Words, catalogue
from okstra.review.report.votes import MARKS
from okstra.util.text import dollars


def facts_named(wording):
    text = wording if isinstance(wording, str) else " ".join(wording)
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_string_is_in_every_language_with_the_same_facts():
    for key, wordings in catalogue().items():
        assert set(wordings) == set(get_args(Language)), key
        assert facts_named(wordings["en"]) == facts_named(wordings["ko"]), key


def test_only_the_three_labels_stay_english_in_korean():
    kept = {w["ko"] for w in catalogue().values() if not re.search("[가-힣]|^{", w["ko"])}

    assert kept == {"Speed", "Cost", "Proof", "Speed / Cost / Proof"}


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("title", get_args(TaskKind)),
        ("severity", SEVERITIES),
        ("standing", get_args(Standing)),
        ("meaning", get_args(Standing)),
        ("class", get_args(Classification)),
        ("caveat", get_args(Caveat)),
        ("citation", get_args(CitationFault)),
        ("vote", get_args(DisagreeBasis)),
        ("stance", MARKS),
        ("status", Status),
        ("duty", ["plan", "plan-repair", "replan", "plan-verify"]),
        ("item-class", get_args(ItemClass)),
        ("gate-result", get_args(GateResult)),
        ("gate-cause", get_args(GateCause)),
        ("repair", get_args(StopReason)),
        ("ballot", get_args(Fixability)),
        ("objection", "abcdef"),
        ("surface", get_args(SurfaceKind)),
        ("plan-conclusion", get_args(NextStep)),
        ("duty", ["implement", "fix", "scout", "review", "check", "conformance"]),
        ("outcome", get_args(Outcome)),
        ("receipt-conclusion", get_args(Outcome)),
        ("stage-status", [name for names in get_args(StageStatus) for name in get_args(names)]),
        ("conformance", get_args(ConformanceStatus)),
        ("taken", get_args(Choice.model_fields["choice"].annotation)),
        ("not-taken", get_args(Choice.model_fields["choice"].annotation)),
    ],
)
def test_every_value_of_the_contracts_has_words(table, names):
    assert {f"{table}.{name}" for name in names} <= set(catalogue())


@pytest.mark.parametrize(
    ("milliseconds", "said"),
    [(40, "0.04s"), (12_340, "12.3s"), (131_000, "2m 11s"), (3_720_000, "1h 2m")],
)
def test_durations(milliseconds, said):
    assert Words("en").duration(milliseconds) == said


@pytest.mark.parametrize(
    ("amount", "said"), [(0.00001, "<$0.0001"), (0.0123, "$0.0123"), (1234.5, "$1,234.50")]
)
def test_a_small_cost_is_not_rounded_to_nothing(amount, said):
    assert dollars(amount) == said
