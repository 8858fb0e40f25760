import pytest

from okstra.review.report.jobs import Timeline
from okstra.review.report.outline import by_standing, rule_tallies
from okstra.review.report.votes import stance
from tests.review.report.samples import attempt, finding, job, member, report, source, vote


def test_only_an_analysers_repeats_of_one_standing_are_folded():
    def flagged(number, by="ruff", **keys):
        return finding(number, source_items=[source(by, "x")], **{"rule": "B1", **keys})

    made = report(
        [
            flagged(1),
            flagged(2, by="claude"),
            flagged(3, rule="B2", severity="critical"),
            flagged(4),
            flagged(5, standing="refuted"),
        ],
        roster=[member("ruff", "bandit", is_analyser=True), member("claude", "anthropic")],
    )

    groups = [group for section in by_standing(made) for group in section.groups]
    assert [[found.finding_id for found in group.findings] for group in groups] == [
        ["F-001", "F-004"],
        ["F-002"],
        ["F-003"],
        ["F-005"],
    ]
    assert [(t.rule, t.count, t.confirmed) for t in rule_tallies(made)] == [
        ("B2", 1, 1),
        ("B1", 4, 3),
    ]


@pytest.mark.parametrize(
    ("name", "verdicts", "expected"),
    [
        pytest.param("claude", [], "found", id="finder"),
        pytest.param("claude", ["agree"], "found", id="finder-insists"),
        pytest.param("claude", ["disagree"], "disagree", id="finder-concedes"),
        pytest.param("codex", [], "silent", id="not-asked"),
        pytest.param("codex", ["disagree", "agree"], "agree", id="latest-stands"),
        pytest.param("codex", ["agree", "verification-error"], "agree", id="error-undoes-nothing"),
        pytest.param("codex", ["verification-error"], "verification-error", id="only-an-error"),
    ],
)
def test_stance(name, verdicts, expected):
    votes = [vote(name, verdict, round=number) for number, verdict in enumerate(verdicts, 1)]

    assert stance(report([finding(votes=votes)]).findings[0], f"{name}-worker") == expected


def test_every_attempt_is_seen_and_stays_on_the_axis():
    attempts = attempt(0, 25), attempt(50, 0, ended_at=None), attempt(100, 100)
    jobs = report(execution_status=[job("a", "analysis", *attempts)]).execution_status

    bars = map(Timeline(jobs).position, jobs[0].attempts)

    assert [*bars] == [(0, 25), (50, 50), (99.4, 0.6)]
