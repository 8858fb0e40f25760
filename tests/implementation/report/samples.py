"""Reports of an implementation, and of the two steps that close it."""

import hashlib

from okstra.contracts.receipt import VerifiedCommit
from okstra.implementation.report.conclusion import conclude
from okstra.implementation.report.pull_request import pull_request
from tests.review.report.samples import (
    attempt,
    finding,
    job,
    member,
    priced,
    report,
    vote,
    with_text,
)

RUN_DIR = ".okstra/tasks/shop/pay/runs/implementation"
PLAN = ".okstra/tasks/shop/pay/runs/implementation-planning/reports/final-report-001.md"
BRANCH = "okstra/shop-pay"
OBJECTIVE = "Stop charging a card twice. A retry after a timeout must reuse the idempotency key."
TESTS, LINT = "pytest tests/test_pay.py", "ruff check src"
ANCHOR, FIRST, HEAD, ASIDE = (hashlib.sha256(bytes([n])).hexdigest()[:40] for n in range(4))
NO_VOTES = {
    "enabled": False,
    "adversarial": False,
    "max_rounds": 0,
    "round_history": [],
    "round2_skipped_reason": "max-rounds-1",
}


def ran(command=TESTS, exit_code=0, commit=HEAD, **keys):
    return {
        "command": command,
        "commit": commit,
        "exit_code": exit_code,
        "output_digest": hashlib.sha256(f"{command}{commit}".encode()).hexdigest(),
        "log_path": f"{RUN_DIR}/logs/check-{commit[:4]}.log",
    } | keys


def unit(number, title, *needs):
    scope = {"write_paths": ["src/pay/", "tests/"], "checks": [TESTS, LINT]}
    return {"stage": number, "title": title, "depends_on": needs} | scope


def stage(number, title, status="done", **keys):
    work = {"branch": f"{BRANCH}-s{number}", "base_commit": ANCHOR, "head_commit": HEAD}
    facts = {"stage": number, "title": title, "status": status}
    return facts | ({} if status == "not-run" else work) | keys


def goal(*units, objective=OBJECTIVE):
    return {"objective": objective, "criteria": [], "units": units or [unit(1, "One charge")]}


def criterion(number, text, *evidence, met=True):
    return {"id": f"AC-{number}", "text": text, "met": met, "evidence": evidence}


def proven(**keys):
    return {
        "outcome": "passed",
        "goal": goal(),
        "goal_fingerprint": hashlib.sha256(b"goal").hexdigest(),
        "branch": BRANCH,
        "anchor_commit": ANCHOR,
        "head_commit": HEAD,
        "commits": [
            {"id": FIRST, "subject": "Send an idempotency key"},
            {"id": HEAD, "subject": "Keep the key across retries"},
        ],
        "criteria": [criterion(1, "A retry charges once", ran(), ran(LINT))],
        "unmet_criteria": [],
        "evidence": [ran(), ran(LINT)],
    } | keys


def of_type(kind, block, findings=(), **keys):
    meta = {"task_type": kind, "run_id": f"shop/pay/{kind}/001", "task": "Stop charging twice"}
    made = report(findings, meta=meta, **{kind.replace("-", "_"): block}, **keys)
    made.verdict_card.final_conclusion = conclude(made)
    return made


def implementation(language="en", caveats=(), **keys):
    """A small task that passed after one fix run."""
    work = stage(
        1,
        "One charge",
        changed=["src/pay/charge.py", "tests/test_retry.py"],
        summary="I pass the key to `charge`. All tests pass.",
        evidence=[ran(exit_code=1, commit=FIRST), ran(), ran(LINT)],
        fix_runs=1,
        handoff_path=f"{RUN_DIR}/handoffs/stage-1.json",
    )
    choices = [
        {"choice": "scout", "taken": False, "reason": "No gap in knowledge is named", "stage": 1},
        {"choice": "fix", "taken": True, "reason": f"`{TESTS}` failed", "stage": 1},
        {"choice": "parallel", "taken": False, "reason": "There is one unit"},
    ]
    return of_type(
        "implementation",
        proven(stages=[work], choices=choices) | keys,
        language=language,
        caveats=caveats,
        roster=[member("claude", "anthropic")],
        cross_verification=NO_VOTES,
        cost={"models": [priced("claude", "reported", 0.42, 9000)], "total_usd": 0.42},
        execution_status=[
            job("claude", "implement", attempt(0, 70)),
            job("okstra", "check", attempt(70, 80), role="okstra"),
            job("claude", "fix", attempt(80, 110)),
            job("codex", "review", attempt(110, 131)),
        ],
    )


def diamond(language="en"):
    """Stages 2 and 3 conflict, so stage 4 never starts."""
    titles = ["Store the keys", "Retry with a key", "Refund with a key", "Drop the old path"]
    needs = [(), (1,), (1,), (2, 3)]
    conflict = "Stages 2 and 3 both change src/pay/charge.py. Merge them in the task worktree."
    objection = {
        "id": "F-1",
        "summary": "The key is made anew in each loop",
        "severity": "high",
        "evidence": "`uuid4()` is called inside `for attempt`.",
        "citations": [{"path": "src/pay/charge.py", "line": 41}],
    }
    waived = {"stage_key": "pay-stage-3", "status": "WAIVED", "ok": True, "conditional": True}
    stages = [
        stage(1, titles[0], done_in="shop/pay/implementation/000", head_commit=FIRST),
        stage(
            2,
            titles[1],
            changed=["src/pay/charge.py", "setup.cfg"],
            out_of_plan_edits=[{"path": "setup.cfg", "reason": "The new module must ship"}],
            evidence=[ran(exit_code=None, commit=FIRST, message="Timed out after 600s"), ran()],
            reviews=[
                {"reviewer": "codex", "commit": FIRST, "answered": True, "findings": [objection]},
                {"reviewer": "codex", "commit": HEAD, "answered": True},
            ],
            fix_runs=1,
            summary="The key now outlives the loop.",
        ),
        stage(
            3,
            titles[2],
            "conflict",
            message=conflict,
            head_commit=ASIDE,
            changed=["src/pay/charge.py"],
            violations=["README.md: modified outside the write scope"],
            evidence=[ran(commit=ASIDE)],
            reviews=[{"reviewer": "gemini", "commit": ASIDE, "answered": False}],
            conformance=waived | {"message": "The sandbox is down"},
            conditions=["Conformance was waived"],
        ),
        stage(4, titles[3], "not-run", message="It needs stage 3."),
    ]
    return implementation(
        language,
        outcome="failed",
        goal=goal(*(unit(n + 1, title, *needs[n]) for n, title in enumerate(titles))),
        plan_path=PLAN,
        implementation_option="Idempotency keys",
        stages=stages,
        criteria=[
            criterion(1, "A retry charges once", ran()),
            criterion(2, "A refund is paid once", met=False),
        ],
        unmet_criteria=["AC-2"],
        evidence=[ran(), ran(LINT, 1)],
        failures=[conflict],
        conditions=["Stage 3: conformance was waived by ana"],
        notes=["The submodule vendor/psp is empty in the worktrees."],
    )


def verification(language="en", **keys):
    found = finding(severity="low", votes=[vote("codex", "agree")])
    block = proven(implementation_run="shop/pay/implementation/001") | keys
    return of_type("final-verification", block, [found], language=language)


def handoff(language="en", risks=("Refunds are not covered by a test",), **keys):
    block = proven(**keys)
    block |= {
        "verification_run": "shop/pay/final-verification/001",
        "open_risks": risks,
        "pull_request": pull_request(VerifiedCommit.model_validate(block), risks, language),
    }
    nobody = {"roster": [], "execution_status": [], "cost": {"models": []}}
    return of_type(
        "release-handoff", block, language=language, cross_verification=NO_VOTES, **nobody
    )


def saying(text, sample):
    """`sample`, with `text` in every field of its receipt that a worker or a user can write."""
    free_text = {
        *("objective", "text", "title", "summary", "message", "reason", "path", "command"),
        *("branch", "subject", "changed", "violations", "conditions", "failures", "notes"),
        *("writePaths", "checks", "reviewer", "evidence", "planPath", "implementationOption"),
        *("logPath", "handoffPath", "openRisks", "body", "id", "unmetCriteria", "doneIn"),
    }

    return with_text(sample, text, free_text)
