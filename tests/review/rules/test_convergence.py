"""The engine's tables, and what must hold for any votes."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.convergence import CriticBatch, FinalState, Groups, RoundResults
from okstra.review.rules.convergence import (
    apply_critic_gaps,
    apply_round,
    finalize,
    plan_round,
    seed,
    votes_so_far,
)
from okstra.review.rules.convergence_replay import replay, validate
from okstra.review.rules.provenance import identifiers_missing, invented_links
from okstra.util.errors import BadInput

# Workers are letters, and a ballot such as "b+ c!" gives each one's vote.
VOTES = {
    "+": {"verdict": "agree"},
    "*": {"verdict": "supplement"},
    "-": {"verdict": "disagree", "disagreeBasis": "burden-not-met"},
    "!": {"verdict": "disagree", "disagreeBasis": "counter-evidence"},
    "?": {"verdict": "unverifiable"},
}


def group(number, finders, item="F-7"):
    return {
        "findingId": f"F-{number:03d}",
        "summary": "A defect",
        "originWorker": min(finders),
        "discoveredBy": {worker: {"itemId": item} for worker in finders},
        "sourceItems": [{"worker": worker, "itemId": item} for worker in finders],
    }


def groups_of(found, roster="abc", families=None, **config):
    workers = [{"workerId": w, "family": (families or {}).get(w)} for w in roster]
    workers.append({"workerId": "w", "audience": "report-writer"})
    return Groups(task_key="t", config=config, workers=workers, groups=found)


def start(*finders, **options):
    return seed(groups_of([group(n, by) for n, by in enumerate(finders, 1)], **options))


def ballot(text):
    return {word[0]: VOTES[word[1]] | {"explanation": "Because."} for word in text.split()}


def results_of(plan, ballots, failed=""):
    dispatches = [
        {"worker": job.worker, "status": "timeout" if job.worker in failed else "completed"}
        for job in plan.dispatches
    ]
    votes = {f"F-{n:03d}": ballot(text) for n, text in enumerate(ballots, 1)}
    return RoundResults(round=plan.round, dispatches=dispatches, votes_by_finding=votes)


def vote(state, *ballots, failed=""):
    plan = plan_round(state)
    return apply_round(state, plan, results_of(plan, ballots, failed))


def critic(*ballots, task_key="t"):
    gaps = [
        {"candidateId": f"CG-{n:03d}", "summary": "A gap", "votes": ballot(text)}
        for n, text in enumerate(ballots, 1)
    ]
    return CriticBatch(task_key=task_key, provider="codex", gaps=gaps)


def asked(state):
    return "".join(job.worker for job in plan_round(state).dispatches)


@pytest.mark.parametrize(
    ("roster", "finders", "adversarial", "votes", "expected", "refuted", "asked_again"),
    [
        ("abc", "a", False, "b+ c*", "full-consensus", False, ""),
        ("abc", "a", False, "b+ c?", "full-consensus", False, ""),
        ("abc", "ab", False, "c?", "full-consensus", False, ""),
        ("abc", "a", False, "b? c?", "unverified", False, "bc"),
        ("abc", "a", False, "", "unverified", False, "bc"),
        ("abc", "a", False, "b- c-", "worker-unique", False, ""),
        ("abc", "a", False, "b- c!", "worker-unique", True, ""),
        ("abc", "a", False, "b+ c!", "partial-consensus", False, ""),
        ("abc", "a", True, "b+ c-", "partial-consensus", False, ""),
        ("abc", "a", True, "b+ c!", "contested", False, "abc"),
        ("abc", "abc", True, "b! c-", "worker-unique", True, ""),
        ("abc", "a", False, "b! c?", "contested", False, "abc"),
        ("ab", "a", False, "b-", "contested", False, "ab"),
        ("abcde", "ab", False, "c- d- e-", "contested", False, "abcde"),
    ],
)
def test_class_table(roster, finders, adversarial, votes, expected, refuted, asked_again):
    state = vote(start(finders, roster=roster, adversarial=adversarial), votes)

    [finding] = finalize(state, cut_short=True).findings
    assert (finding.classification, finding.refuted) == (expected, refuted)
    assert asked(state) == asked_again


@pytest.mark.parametrize(
    ("finders", "adversarial", "voters"),
    [("a", False, "bc"), ("ab", False, "c"), ("abc", False, ""), ("abc", True, "bc")],
)
def test_first_round_voters(finders, adversarial, voters):
    assert asked(start(finders, adversarial=adversarial)) == voters


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        pytest.param("a- b!", "worker-unique", id="origin-concedes"),
        pytest.param("a+ b+", "full-consensus", id="opponent-concedes"),
        pytest.param("a+ b?", "contested", id="an-error-leaves-the-earlier-vote"),
    ],
)
def test_the_latest_valid_vote_counts(second, expected):
    state = vote(vote(start("a", roster="ab"), "b!"), second)

    final = finalize(state)
    assert final.findings[0].classification == expected
    assert final.round2_skipped_reason == "not-skipped"
    assert [cast.round for cast in votes_so_far(state, "F-001")] == [1, 2, 2]


@pytest.mark.parametrize(
    ("state", "reason", "expected"),
    [
        (start("a", roster="a"), "auto-disabled", "unverified"),
        (start("a", enabled=False), "auto-disabled", "unverified"),
        (start("a", maxRounds=0), "auto-disabled", "unverified"),
        (start("abc"), "queue-empty", "full-consensus"),
        (vote(start("a"), "b+"), "queue-empty", "full-consensus"),
        (vote(start("a", effectiveMaxRounds=1), "b-"), "max-rounds-1", "contested"),
        (vote(start("a"), "b- c-", failed="bc"), "all-reverify-non-result", "unverified"),
    ],
)
def test_why_there_was_no_second_round(state, reason, expected):
    final = finalize(state)

    assert (final.round2_skipped_reason, final.findings[0].classification) == (reason, expected)
    assert validate(final) == []


@pytest.mark.parametrize("state", [start("a"), vote(start("a"), "b-")])
def test_a_due_round_is_left_out_only_on_request(state):
    with pytest.raises(BadInput, match="is still due"):
        finalize(state)

    final = finalize(state, cut_short=True)
    assert final.cut_short
    assert validate(final) == []


def test_one_family_is_one_support():
    state = start("ab", "ac", families={"a": "linters", "b": "linters"}, enabled=False)

    assert [finding.independent_support for finding in finalize(state).findings] == [1, 2]


def test_an_unknown_family_is_no_second_support():
    families = {"a": "anthropic", "b": "unknown", "c": "openai"}

    final = finalize(start("ab", "b", "abc", families=families, enabled=False))

    assert [finding.independent_support for finding in final.findings] == [1, 1, 2]
    assert validate(final) == []


def test_a_gap_needs_more_support_than_opposition():
    state = apply_critic_gaps(start("abc"), critic("a+ b-", "a* b?", "a?", "a+ b+ c!"))

    final = finalize(state)
    assert [
        (f.finding_id, f.candidate_id, f.classification, f.independent_support)
        for f in final.findings[1:]
    ] == [("F-002", "CG-002", "full-consensus", 1), ("F-003", "CG-004", "partial-consensus", 2)]
    assert [gap.candidate_id for gap in final.rejected_gaps] == ["CG-001", "CG-003"]
    assert validate(final) == []


def test_the_critic_may_come_before_or_after_a_round():
    state, batch = start("a"), critic("a+")

    before = vote(apply_critic_gaps(state, batch), "b+")
    assert before.model_dump_json() == apply_critic_gaps(vote(state, "b+"), batch).model_dump_json()


def applied_twice():
    plan = plan_round(start("a"))
    return apply_round(vote(start("a"), "b-"), plan, results_of(plan, ["b-"]))


def plan_of_other_groups():
    plan = plan_round(start("a", maxRounds=3))
    return apply_round(start("a"), plan, results_of(plan, ["b+"]))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: start("z"), 'unknown worker "z"'),
        (lambda: start("aw"), '"w" is a report-writer'),
        (lambda: start("a", roster="aab"), '"a" is given 2 times'),
        (lambda: seed(groups_of([group(1, "a")] * 2)), '"F-001" is given 2 times'),
        (lambda: seed(groups_of([group(1, "a") | {"originWorker": "b"}])), "missing from disc"),
        (lambda: vote(start("a"), "a+ w+", "b+"), "3 faults"),
        (lambda: vote(start("abc")), "no round is due"),
        (applied_twice, "round 1 is already applied"),
        (plan_of_other_groups, "made for other groups"),
        (lambda: apply_critic_gaps(start("a"), critic("w+")), "report-writer"),
        (lambda: apply_critic_gaps(start("a"), critic(task_key="u")), "taskKey"),
        (lambda: apply_critic_gaps(apply_critic_gaps(start("a"), critic()), critic()), "already"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(BadInput, match=message):
        step()


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (("findings", 0, "classification"), "full-consensus", "F-001].classification"),
        (("findings", 0, "independentSupport"), 3, "independentSupport"),
        (("findings", 0, "votes", 0, "verdict"), "agree", "classification"),
        (("findings", 0, "votes", 0, "worker"), "a", "not asked for"),
        (("findings", 0, "summary"), "Another defect", "groupsDigest"),
        (("roundHistory", 0, "resolvedCount"), 0, "resolvedCount"),
        (("roundHistory",), [], "still due"),
        (("round2SkippedReason",), "not-skipped", "round2SkippedReason"),
        (("rejectedGaps", 0, "votes", 0, "verdict"), "agree", "rejectedGaps"),
        (("critic",), None, "rejectedGaps"),
    ],
)
def test_validate_names_what_was_edited(path, value, named):
    document = finalize(apply_critic_gaps(vote(start("a"), "b- c-"), critic("a-"))).model_dump()
    node = document
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value

    assert named in "\n".join(validate(FinalState.model_validate(document)))


@st.composite
def scenarios(draw):
    """A roster, who found what, and how each worker would vote and fare in each round."""
    roster = "abcde"[: draw(st.integers(1, 5))]
    finders = st.lists(st.sampled_from(roster), min_size=1, unique=True)
    found = draw(st.lists(finders, max_size=4))
    marks = st.fixed_dictionaries(dict.fromkeys(roster, st.sampled_from(list(VOTES))))
    rounds = st.tuples(st.tuples(*[marks] * len(found)), st.sets(st.sampled_from(roster)))
    return roster, found, draw(st.booleans()), draw(st.tuples(rounds, rounds, rounds))


def converge(scenario, *, order=list, spell=lambda mark: mark):
    roster, found, adversarial, rounds = scenario
    listed = order([group(n, order(by)) for n, by in enumerate(found, 1)])
    state = seed(groups_of(listed, order(roster), adversarial=adversarial, maxRounds=3))
    while (plan := plan_round(state)).dispatches:
        marks, failed = rounds[plan.round - 1]
        plan.dispatches = order(plan.dispatches)
        ballots = [
            " ".join(
                job.worker + mark
                for job in plan.dispatches
                if f"F-{n:03d}" in job.finding_ids and (mark := spell(by_worker[job.worker]))
            )
            for n, by_worker in enumerate(marks, 1)
        ]
        results = results_of(plan, ballots, failed)
        results.votes_by_finding = dict(order(results.votes_by_finding.items()))
        untouched = state.model_dump_json()
        state, earlier = apply_round(state, plan, results), state
        assert earlier.model_dump_json() == untouched
    return state


@given(scenarios(), st.randoms())
def test_the_order_of_workers_and_votes_changes_nothing(scenario, random):
    shuffled = converge(scenario, order=lambda items: random.sample(list(items), len(items)))

    assert shuffled.model_dump_json() == converge(scenario).model_dump_json()


@given(scenarios())
def test_the_same_input_gives_the_same_bytes_and_they_validate(scenario):
    state = converge(scenario)
    text = finalize(state).model_dump_json()

    assert text == finalize(converge(scenario)).model_dump_json()
    assert validate(FinalState.model_validate_json(text)) == []
    assert replay(FinalState.model_validate_json(text)) == state


@given(scenarios(), st.sampled_from(["?", ""]))
def test_an_error_never_counts_as_a_disagreement(scenario, error):
    # Every disagreement is turned into an error, or belongs to a dispatch that failed.
    state = converge(scenario, spell=lambda mark: error if mark in "-!" else mark)

    for finding in finalize(state).findings:
        assert finding.opponents == []
        assert finding.classification in ("full-consensus", "unverified")


def test_time_grows_with_the_findings_and_not_with_their_square():
    def seconds(count):
        began = time.process_time()
        state = vote(vote(start(*["a"] * count), *["b- c?"] * count), *["a+ b- c+"] * count)
        assert validate(finalize(state)) == []
        return time.process_time() - began

    assert seconds(2000) < 40 * seconds(200)


@pytest.mark.parametrize(
    ("item", "text", "is_invented"),
    [
        ("F-7", "### F-7: a defect", False),
        ("F-7", "See F-7.", False),
        ("F-7", '{"id":"F-7"}', False),
        ("F-7", "_F-7_", False),
        ("F-7", r'"first\nF-7"', False),
        ("F-7", None, False),
        ("F-7", "", True),
        ("F-7", "F-70 XF-7 F-7a F-7-b F-7.1 F-7_c", True),
        ("#3", "item #3, then", False),
        ("#3", "item #30", True),
    ],
)
def test_provenance_wants_the_whole_identifier(item, text, is_invented):
    links = invented_links(groups_of([group(1, "a", item)]).groups, {"a": text})

    assert len(links) == is_invented


def test_the_ids_that_a_text_lacks():
    assert identifiers_missing(["F-1", "F-2", "F-3"], "F-10, F-2") == ["F-1", "F-3"]
