"""Report data for the renderers' tests."""

from datetime import UTC, datetime, timedelta

from okstra.contracts.report import Report
from okstra.journal.layout import REPORT_FORMATS
from okstra.review.report.conclusion import conclude
from okstra.tasks.render import renderings

START = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
RUN_DIR = ".okstra/tasks/shop/pay/runs/error-analysis"
CODE = [
    "    for attempt in range(3):",
    "        try:",
    "            return charge(card, total)",
    "        except TimeoutError:",
    "            continue",
]
CLASSES = {
    "confirmed": "full-consensus",
    "unsupported": "worker-unique",
    "refuted": "worker-unique",
}


def renderer(name):
    return lambda made: renderings(made, [name])[name]


RENDERERS = {name: renderer(name) for name in REPORT_FORMATS}


def member(name, family, **keys):
    return {
        "worker_id": f"{name}-worker",
        "provider": name,
        "family": family,
        "answered": True,
    } | keys


def citation(path="src/pay.py", line=41, **keys):
    excerpt = {"first_line": line - 2, "lines": CODE}
    return {"path": path, "line": line, "verified": True, "excerpt": excerpt} | keys


def source(name, summary, evidence=""):
    return {"worker": f"{name}-worker", "item_id": "F-1", "summary": summary, "evidence": evidence}


def vote(name, verdict, explanation="I read the code.", **keys):
    facts = {"round": 1, "worker": f"{name}-worker", "verdict": verdict}
    return facts | {"explanation": explanation} | keys


def finding(number=1, summary="A retry charges the card twice", standing="confirmed", **keys):
    return {
        "finding_id": f"F-{number:03d}",
        "summary": summary,
        "category": "bug",
        "severity": "high",
        "classification": CLASSES.get(standing, standing),
        "standing": standing,
        "independent_support": 2 if standing == "confirmed" else 1,
        "supporters": ["claude-worker"],
        "opponents": [],
        "source_items": [source("claude", summary, "`charge` has no idempotency key.")],
        "citations": [citation()],
        "citations_flagged": False,
        "votes": [],
        "fingerprint": f"{number:016x}",
    } | keys


def attempt(start, end, status="completed", **keys):
    started_at, ended_at = (START + timedelta(seconds=seconds) for seconds in (start, end))
    return {"attempt": 1, "started_at": started_at, "ended_at": ended_at, "status": status} | keys


def job(name, duty, *attempts, **keys):
    return {
        "worker_id": f"{name}-{duty}",
        "role": f"{name}-worker",
        "duty": duty,
        "status": "completed",
        "attempts": attempts,
        "usage": {},
        "result_path": f"{RUN_DIR}/worker-results/{name}-{duty}-001.md",
        "log_path": f"{RUN_DIR}/logs/{name}-{duty}-001.log",
    } | keys


def priced(model, basis, usd=None, tokens=None):
    return {"model": model, "basis": basis, "cost_usd": usd, "usage": {"total_tokens": tokens}}


def report(findings=(), *, language="en", caveats=(), cost=None, meta=(), gaps=(), **keys):
    citations = [cited for found in findings for cited in found["citations"]]
    verdicts = [cast["verdict"] for found in findings for cast in found["votes"]]
    outcomes = [found["reproduction"]["outcome"] for found in findings if "reproduction" in found]
    first_round = {"input_queue_size": 5, "resolved_count": 3, "carried_forward_count": 2}
    data = {
        "meta": {
            "run_id": "20260301-093000-ab12",
            "task_key": "shop/pay",
            "task_type": "error-analysis",
            "task": "Why are some customers charged twice?",
            "report_language": language,
            "project_name": "shop",
            "created_at": START,
            "okstra_version": "1.2.3",
            **dict(meta),
        },
        "verdict_card": {"final_conclusion": "", "caveats": caveats},
        "roster": [member("claude", "anthropic"), member("codex", "openai")],
        "findings": findings,
        "cross_verification": {
            "enabled": True,
            "adversarial": False,
            "max_rounds": 1,
            "round_history": [{"round": 1, "dispatches": [], **first_round}],
            "round2_skipped_reason": "max-rounds-1",
            "rejected_gaps": gaps,
        },
        "execution_status": [job("claude", "analysis", attempt(0, 80))],
        "debrief": {
            "speed": {"wall_ms": 131_000, "worker_ms": 274_000},
            "cost": cost or {"models": [priced("claude", "unknown")]},
            "proof": {
                "citations_checked": len(citations),
                "citations_held": sum(cited["verified"] for cited in citations),
                "findings_without_citations": sum(not found["citations"] for found in findings),
                "votes_counted": len(verdicts) - verdicts.count("verification-error"),
                "vote_errors": verdicts.count("verification-error"),
                "reproductions_run": len(outcomes) - outcomes.count("not-run"),
                "reproduced": outcomes.count("reproduced"),
                "reproductions_not_run": outcomes.count("not-run"),
            },
        },
    }
    made = Report.model_validate(data | keys)
    made.verdict_card.final_conclusion = conclude(made)
    return made


def eventful(language="en"):
    """A run of agents in which everything happened that a report can tell."""
    output = {"path": f"{RUN_DIR}/evidence/F-001.txt", "sha256": "0" * 64}
    reproduction = {
        "command": "pytest tests/test_pay.py -k timeout",
        "expect": "charged 2 times",
        "outcome": "reproduced",
        "exit_code": 1,
        "artifact": output | {"command": "pytest", "environment": "worktree"},
    }
    against = {"disagree_basis": "counter-evidence"}
    unread = {"raw_answer_path": f"{RUN_DIR}/worker-results/codex-r1-001.md"}
    invented = citation("src/ghost.py", verified=False, fault="no-such-file", excerpt=None)
    findings = [
        finding(
            1,
            severity="critical",
            reproduction=reproduction,
            baseline_status="new",
            votes=[vote("codex", "supplement", "Refunds too:\n```py\nif late:\n    refund()\n```")],
        ),
        finding(
            2,
            "The total is rounded before tax",
            "contested",
            severity="medium",
            baseline_status="known",
            votes=[vote("codex", "disagree", "`total` is a Decimal until line 60.", **against)],
        ),
        finding(
            3,
            "Webhooks may arrive out of order",
            "unverified",
            citations=[],
            votes=[vote("codex", "verification-error", "The answer was cut off.", **unread)],
        ),
        finding(
            4,
            "The cache is never emptied",
            "unsupported",
            severity="low",
            citations=[invented | {"quote": "cache[key] = card"}],
            citations_flagged=True,
            votes=[vote("codex", "disagree", "No such cache.", disagree_basis="burden-not-met")],
        ),
        finding(
            5,
            "The card number is logged",
            "refuted",
            rule="bandit/B999",
            help_url="https://example.org/b999",
            votes=[vote("codex", "disagree", "It is masked in `log.py:12`.", **against)],
        ),
    ]
    failure = {"status": "error", "reason": "auth"}
    return report(
        findings,
        language=language,
        caveats=["workers-failed", "budget-spent", "analysers"],
        meta={"baseline": "old.data.json", "change": "main", "changed_files": ["src/pay.py"]},
        roster=[
            member("claude", "anthropic", model="opus", finding_count=5, summary="Retries bite."),
            member("codex", "openai"),
            member("gemini", "google", answered=False),
            member("ruff", "bandit", is_analyser=True, unparsed_files=["old.py"], set_aside=3),
        ],
        execution_status=[
            job("claude", "analysis", attempt(0, 80)),
            job("codex", "analysis", attempt(0, 20, "timeout"), attempt(24, 92, attempt=2)),
            job("gemini", "analysis", attempt(0, 2, **failure), message="Log in first", **failure),
            job("codex", "reverify", attempt(93, 131)),
            job("claude", "critic", status="not-run", reason="budget"),
        ],
        cost={
            "models": [priced("claude:opus", "reported", 1.25, 9000), priced("codex", "unknown")],
            "total_tokens": 12000,
            "total_usd": 1.25,
            "priced_share": 0.75,
        },
        gaps=[
            {
                "candidate_id": "CG-001",
                "summary": "Nobody looked at currencies",
                "votes": [vote("codex", "disagree", "There is only one.", round=0)],
            }
        ],
        gone_findings=[
            {"fingerprint": "f", "summary": "SQL by hand", "severity": "high", "path": "db.py"}
        ],
        clarification_items=[{"id": "C-001", "question": "Is a timeout final?"}],
        error_analysis={"root_cause": "A timeout is taken for a failure."},
    )


def noisy(count):
    """Two analysers on a large package: `count` findings of seven rules."""
    findings = []
    for number in range(1, count + 1):
        rule = number % 7
        summary = f"`name{number}` is unused" if rule == 0 else f"Risky call of kind {rule}"
        findings.append(
            finding(
                number,
                summary,
                "confirmed" if rule > 2 else "unverified",
                rule=f"bandit/B10{rule}",
                source_items=[source("ruff", summary)],
                citations=[citation(f"pkg/module{number % 40}.py", number + 2)],
                votes=[vote("bandit", "verification-error", "Not among its results.")],
            )
        )
    return report(
        findings,
        caveats=["one-family", "analysers"],
        roster=[member(name, "bandit", is_analyser=True) for name in ("ruff", "bandit")],
        cost={"models": [priced("ruff", "free", 0), priced("bandit", "free", 0)], "total_usd": 0},
    )


def with_leaves(value, change, key=None):
    """Dumped data, with `change(key, leaf)` for each value that is no list or object."""
    if isinstance(value, dict):
        return {name: with_leaves(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_leaves(item, change, key) for item in value]
    return change(key, value)


def with_text(sample, text, keys):
    def filled(key, value):
        return text if key in keys and value is not None else value

    return Report.model_validate(with_leaves(sample.model_dump(), filled))


def assert_in_order(document, *parts):
    for part in parts:
        _, found, document = document.partition(part)
        assert found, part


def saying(text):
    """`eventful`, with `text` in every field that a worker or a user can write."""
    free_text = {
        *("summary", "evidence", "explanation", "quote", "category", "rule", "helpUrl", "path"),
        *("command", "expect", "message", "question", "rootCause", "finalConclusion", "task"),
        *("itemId", "model", "family", "projectName", "lines", "unparsedFiles", "baseline"),
        *("originEvidence", "rawAnswerPath", "change"),
    }

    made = with_text(eventful(), text, free_text)
    # Two findings of one analyser's rule, so that the folded form is shown as well.
    for summary in ("other", text):
        repeat = made.findings[-1].model_copy(update={"summary": summary, "source_items": []})
        made.findings.append(repeat)
    return made
