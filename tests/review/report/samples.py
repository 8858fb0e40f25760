"""Report data for the renderers' tests."""

from datetime import UTC, datetime, timedelta

from okstra.contracts.findings import REVIEW_TASK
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


def suggestion(line=41, **keys):
    replacement = ["            return charge(card, total, key=order.id)"]
    place = {"path": "src/pay.py", "start_line": line, "end_line": line}
    return (
        place
        | {"original": [CODE[2]], "replacement": replacement, "worker": "claude-worker"}
        | keys
    )


def wordy(count=12, *, language="en", has_titles=True):
    """A review of a branch by three models, which write as much as real ones do."""
    words = {
        "en": (
            "`charge_{n}` is retried after a timeout with no idempotency key",
            "When the gateway times out after it has accepted payment {n}, the loop in `checkout` "
            "calls `charge` again without an idempotency key, so the customer pays up to three "
            "times while the order records one payment, as {name} sees it.",
            "Place order {n} while the gateway answers in more than 30 s. The first call succeeds "
            "on the gateway's side, e.g. with id ch_1, but raises `TimeoutError` here. {name} "
            "followed the `continue` on line 43 back to `charge(card, total)`, which makes a new "
            "request with no reference to the first. Nothing in `gateway.py` removes duplicates, "
            "and `test_retry` only asserts that the last attempt returns, so the suite passes.\n"
            "```py\ngateway.timeout_after_success = True\ncheckout(cart)\n```\n"
            "The ledger then holds two rows for one order, which the nightly job does not catch.",
        ),
        "ko": (
            "`charge_{n}` 호출이 시간 초과 뒤에 멱등 키 없이 다시 실행됩니다",
            "게이트웨이가 결제 {n}을 승인한 뒤 시간이 초과되면 `checkout`의 반복문이 멱등 키 없이 "
            "`charge`를 다시 호출하므로 고객은 최대 세 번 결제하게 됩니다({name}).",
            "게이트웨이 응답이 30초를 넘을 때 주문 {n}을 넣으면 첫 호출은 성공합니다({name}). " * 6,
        ),
    }
    title, summary, evidence = words[language]
    names, findings = ("claude", "codex", "gemini"), []
    for n in range(1, count + 1):
        ratings = ("high", "medium", "high") if n % 3 == 0 else (None,) * 3
        sources = [
            source(name, summary.format(n=n, name=name), evidence.format(n=n, name=name))
            | {"severity": rating}
            for name, rating in zip(names, ratings, strict=True)
        ]
        against = vote("codex", "disagree", f"The gateway drops repeat {n} by itself. " * 8)
        findings.append(
            finding(
                n,
                sources[0]["summary"],
                "contested" if n == count else "confirmed",
                title=title.format(n=n) if has_titles else None,
                severity=("critical", "high", "medium", "low")[min(3, (n + 2) // 4)],
                source_items=sources[:1] if n == count else sources,
                citations=[citation(f"src/shop/{part}/checkout.py", 40 + n) for part in names],
                votes=[against] if n == count else [],
                suggestion=suggestion(40 + n) if n % 2 else None,
                dropped_suggestions=[{"worker": "codex-worker", "fault": "no-match"}] * (n == 4),
            )
        )
    return report(
        findings,
        language=language,
        caveats=["workers-failed"],
        meta={"change": "main", "branch": "retry-payments", "task": REVIEW_TASK},
        roster=[member(name, name, summary=evidence.format(n=0, name=name)) for name in names],
        execution_status=[
            *(job(name, "analysis", attempt(0, 80)) for name in names),
            job("gemini", "reverify", attempt(81, 131), status="timeout", reason="deadline"),
        ],
        coverage={
            "examined": ["src/pay.py"],
            "excluded": [{"path": "uv.lock", "reason": "lock file"}],
            "unexamined": [{"path": "src/huge.py", "reason": "the diff is too large"}],
        },
    )
