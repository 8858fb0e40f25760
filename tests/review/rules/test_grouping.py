import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.findings import Citation, Claim, ReportedFinding
from okstra.review.rules.grouping import group_claims, same_defect

INJECTION = "SQL injection in find_orders"
PARAPHRASE = "find_orders builds its SQL from raw input, allowing injection"
LEAK = "find_orders leaks the cursor"
SHELL = "subprocess call with shell=True identified, security issue."
SHELL_LINE = 'subprocess.run(f"lp {order_id}.pdf", shell=True)'


def found(summary, *places, rule=None, quote=None):
    """A place is "a.py", "a.py:8" or "a.py:8:12"."""
    citations = [
        Citation(quote=quote, **dict(zip(("path", "line", "end_line"), p.split(":"), strict=False)))
        for p in places
    ]
    return ReportedFinding(id="F-1", summary=summary, citations=citations, rule=rule)


def claims_of(**findings_by_worker):
    return [
        Claim(worker=worker, finding=finding.model_copy(update={"id": f"{worker}{number}"}))
        for worker, findings in findings_by_worker.items()
        for number, finding in enumerate(findings)
    ]


def grouped(claims):
    return {" ".join(claim.finding.id for claim in group) for group in group_claims(claims)}


ONE_DEFECT = {
    "identical": (found(INJECTION, "a.py:8"), found(INJECTION, "a.py:8")),
    "one-word": (found("Typo", "a.py:8"), found("typo.", "a.py:8")),
    "paraphrased": (found(INJECTION, "a.py:8"), found(PARAPHRASE, "a.py:8")),
    "a-few-lines-off": (found(INJECTION, "a.py:8"), found(PARAPHRASE, "a.py:11")),
    "within-a-range": (found(INJECTION, "a.py:8:90"), found(PARAPHRASE, "a.py:70")),
    "whole-file": (found(INJECTION, "a.py"), found(PARAPHRASE, "a.py:700")),
    "cited-second": (found(INJECTION, "a.py:8"), found(PARAPHRASE, "b.py:1", "a.py:8")),
    "no-places": (found(INJECTION), found(PARAPHRASE)),
    "one-place": (found(INJECTION, "a.py:8"), found(PARAPHRASE)),
    "file-named": (found(INJECTION, "src/a.py:8"), found(f"a.py: {PARAPHRASE}")),
    "other-word-forms": (
        found("A retry charges the card twice", "pay.py:41"),
        found("Double charge: the card is charged again after a timeout", "pay.py:41"),
    ),
    "korean": (found("재시도할 때 카드가 두 번 결제됩니다"), found("재시도 시 카드 중복 결제")),
    "same-rule-any-text": (
        found("Probable use of insecure hash", "a.py:23", rule="bandit/B324"),
        found("Weak MD5", "a.py:22:24", rule="bandit/B324"),
    ),
    "analyser-and-agent": (
        found(SHELL, "a.py:16", rule="bandit/B602", quote=SHELL_LINE),
        found("Command injection: order_id reaches subprocess.run with shell=True", "a.py:16"),
    ),
}
TWO_DEFECTS = {
    "on-one-line": (found(INJECTION, "a.py:8"), found(LEAK, "a.py:8")),
    "in-one-plainly-named-function": (
        found("charge swallows exceptions", "a.py:8"),
        found("charge has no idempotency key", "a.py:8"),
    ),
    "sharing-only-the-quoted-code": (
        found("charge bills the card twice", "a.py:8", quote="charge(card)"),
        found("charge logs the card number", "a.py:8"),
    ),
    "two-files": (found(INJECTION, "a.py:8"), found(INJECTION, "b.py:8")),
    "two-folders": (found(INJECTION, "x/a.py:8"), found(INJECTION, "a.py:8")),
    "two-named-files": (found(f"{INJECTION} (a.py)"), found(f"b.py: {PARAPHRASE}")),
    "cited-and-named-files": (found(INJECTION, "data.py:8"), found(f"a.py: {INJECTION}")),
    "far-apart": (found(INJECTION, "a.py:8"), found(INJECTION, "a.py:80")),
    "one-helper-in-passing": (
        found(INJECTION, "a.py:8", "db.py:1"),
        found(INJECTION, "b.py:8", "db.py:1"),
    ),
    "numbered": (found("Defect 17 in handler_17"), found("Defect 18 in handler_18")),
    "templated-on-one-line": (
        found("Unused import `os`", "a.py:1"),
        found("Unused import `sys`", "a.py:1"),
    ),
    "plain-names": (found("SQL injection in login"), found("SQL injection in search")),
    "reworded-about-another-name": (found(INJECTION), found("find_users is open to SQL injection")),
    "no-words": (found("???"), found("!!!")),
    "same-rule-next-line": (
        found(SHELL, "a.py:8", rule="bandit/B602"),
        found(SHELL, "a.py:9", rule="bandit/B602"),
    ),
    "two-rules-of-a-set": (
        found(SHELL, "a.py:8", rule="bandit/B602"),
        found(SHELL, "a.py:8", rule="bandit/B603"),
    ),
    "analyser-and-agent": (
        found(SHELL, "a.py:16", rule="bandit/B602"),
        found("subprocess.run has no timeout", "a.py:16"),
    ),
}


@pytest.mark.parametrize(("a", "b"), ONE_DEFECT.values(), ids=ONE_DEFECT)
def test_findings_about_one_defect_merge(a, b):
    assert grouped(claims_of(a=[a], b=[b])) == {"a0 b0"}
    assert same_defect(a, b)
    assert same_defect(b, a)


@pytest.mark.parametrize(("a", "b"), TWO_DEFECTS.values(), ids=TWO_DEFECTS)
def test_findings_about_two_defects_stay_apart(a, b):
    assert grouped(claims_of(a=[a], b=[b])) == {"a0", "b0"}
    assert not same_defect(a, b)
    assert not same_defect(b, a)


@pytest.mark.parametrize(
    ("claims", "groups"),
    [
        pytest.param([], set(), id="nothing"),
        pytest.param(claims_of(a=[found(LEAK)] * 2), {"a0", "a1"}, id="one-worker-twice"),
        pytest.param(
            claims_of(
                a=[found(INJECTION, "a.py:8"), found(LEAK, "a.py:8")],
                b=[found("The cursor is leaked by find_orders", "a.py:8")],
                c=[found(PARAPHRASE, "a.py:8")],
            ),
            {"a0 c0", "a1 b0"},
            id="two-defects-on-one-line",
        ),
        pytest.param(
            claims_of(a=[found(LEAK, "a.py:8")], b=[found(LEAK)], c=[found(LEAK, "c.py:8")]),
            {"a0 b0", "c0"},
            id="a-claim-without-a-place-is-no-bridge",
        ),
        pytest.param(
            claims_of(
                a=[found("x", "a.py:8:20", rule="r/1"), found("x", "a.py:12", rule="r/1")],
                b=[found("y", "a.py:12", rule="r/1")],
            ),
            {"a0", "a1 b0"},
            id="one-rule-nearest-first",
        ),
        pytest.param(
            claims_of(
                **{worker: [found(LEAK)] for worker in "abcd"},
                e=[found(f"{LEAK} in db.py")],
                f=[found(f"As called by api.py, {LEAK}")],
            ),
            {"a0 b0 c0 d0 e0 f0"},
            id="one-unlike-pair-splits-no-large-group",
        ),
        pytest.param(
            claims_of(
                a=[found(LEAK).model_copy(update={"category": "fact"})],
                b=[found(LEAK).model_copy(update={"category": "risk"})],
            ),
            {"a0", "b0"},
            id="a-risk-is-no-fact",
        ),
    ],
)
def test_groups(claims, groups):
    assert grouped(claims) == groups


@pytest.mark.parametrize(
    "finding",
    [
        pytest.param(lambda n: found(f"Defect {n} in handler_{n}"), id="no-places"),
        pytest.param(lambda n: found(f"handler_{n} leaks", "a.py:1"), id="one-line"),
        pytest.param(lambda n: found(LEAK, f"a.py:{n + 1}"), id="one-text"),
        pytest.param(lambda n: found(SHELL, f"a.py:{n + 1}", rule="r/1"), id="one-rule"),
    ],
)
def test_partners_are_found_among_many(finding):
    findings = [finding(n) for n in range(100)]

    groups = grouped(claims_of(a=findings, b=findings, c=findings))

    assert groups == {f"a{n} b{n} c{n}" for n in range(100)}


SAMPLES = [finding for pair in (*ONE_DEFECT.values(), *TWO_DEFECTS.values()) for finding in pair]
ANSWERS = st.lists(st.sampled_from(SAMPLES) | st.text().map(found), max_size=30)


@given(ANSWERS, ANSWERS, ANSWERS, st.randoms())
def test_groups_are_a_partition_that_no_order_changes(a, b, c, chance):
    claims = claims_of(a=a, b=b, c=c)

    groups = group_claims(claims)

    assert group_claims(chance.sample(claims, len(claims))) == groups
    assert sorted(id(claim) for group in groups for claim in group) == sorted(map(id, claims))
    assert all(len({claim.worker for claim in group}) == len(group) for group in groups)
