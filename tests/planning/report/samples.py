"""Reports with a plan, for the renderers' tests."""

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.planning import Plan
from okstra.planning.report.conclusion import conclude
from okstra.planning.rules.example import example_plan
from okstra.planning.rules.gate import decide_gate
from okstra.planning.rules.items import extract
from tests.review.report.samples import attempt, finding, job, member, report, with_leaves

WORKERS = {"claude": "anthropic", "codex": "openai", "gemini": "google"}
RUN_ID = "shop/pay/implementation-planning-002"
REPORT = (
    ".okstra/tasks/shop/pay/runs/implementation-planning/reports/"
    "final-report-implementation-planning-002.md"
)
AGREE = {"verdict": "AGREE", "note": "Tried two requests at once."}
ERROR = {"verdict": "verification-error", "explanation": "The answer was cut off."}


def against(kind, note="A key of 65 characters is cut.", **keys):
    return {"verdict": f"DISAGREE({kind})", "note": note, "fixability": "planner-fixable"} | keys


def stage(number, *needs, title="Change the shop", steps=1):
    return {
        "stage": number,
        "title": title,
        "dependsOn": needs,
        "writePaths": [f"shop/part{number}.py"],
        "steps": [{"action": f"Edit part {number}, place {n}."} for n in range(1, steps + 1)],
        "checks": ["make test"],
    }


def question(number, text="How long is a key kept?", **keys):
    return {"id": f"C-{number:03d}", "question": text} | keys


def planned(votes=(), questions=(), *, language="en", meta=(), repair=(), **changes):
    """The example plan with `changes`. All agree on each item that `votes` does not name."""
    plan = Plan.model_validate(example_plan().model_dump() | changes)
    votes = dict(votes)
    items = [
        {
            "id": item.id,
            "subject": item.subject,
            "verdicts": [
                {"worker": f"{name}-worker"} | vote
                for name, vote in zip(WORKERS, votes.get(item.id, [AGREE] * 3), strict=False)
            ],
        }
        for item in extract(plan)
    ]
    checked = {"gateResult": "passed", "planItems": items, **dict(repair)}
    duties = ["analysis", "plan", "plan-verify", "plan-repair", "replan"]
    made = report(
        [finding()],
        language=language,
        meta={"run_id": RUN_ID, "task_type": "implementation-planning", **dict(meta)},
        roster=[member(*names) for names in WORKERS.items()],
        execution_status=[
            job("claude", d, attempt(n * 20, n * 20 + 18)) for n, d in enumerate(duties)
        ],
        clarification_items=questions,
        implementation_planning=VerifiedPlan(**dict(plan), planBodyVerification=checked),
    )
    verification = made.implementation_planning.plan_body_verification
    gate = decide_gate(verification.plan_items, plan.requirement_coverage, made.clarification_items)
    verification.gate_result, verification.gate_blocked_by = gate.result, gate.blocked_by
    made.verdict_card.final_conclusion = conclude(made)
    return made


def diamond():
    first, second = example_plan().model_dump()["stages"]
    second["ticketIds"] = second["steps"][1]["ticketIds"] = ["SHOP-42"]
    return [
        first,
        second,
        stage(3, 1, title="Send the key from the storefront client"),
        stage(4, 2, 3, title="Refuse a checkout that has no key"),
    ]


def blocked(language="en"):
    """A plan to which everything happened that a report can tell."""
    undecided = {"fixability": "needs-user-input", "explanation": "Only the owner can say."}
    made = planned(
        {
            "P-Step-2.2": [against("e", "A retry after a year finds no key.", **undecided)] * 2
            + [AGREE],
            "P-Step-3.1": [AGREE, ERROR, {"verdict": "SUPPLEMENT", "note": "Log the key too."}],
            "P-Val-1": [ERROR, ERROR],
            "P-Rb-1": [AGREE, against("d", "The index outlives the column."), AGREE],
        },
        [
            question(1, "Is the key secret?", status="resolved", userInput="No, it may be logged."),
            question(2, planItemIds=["P-Step-2.2"]),
            question(3, "Should old clients be warned?", blocks="none"),
        ],
        language=language,
        stages=diamond(),
        repair={
            "roundCount": 2,
            "selfFixRoundsApplied": 1,
            "selfFixStopReason": "no-progress",
            "selfFixNote": "The lifetime of a key is not the planner's to choose.",
            "selfFixGroups": [
                {"round": 1, "itemIds": ["P-Step-1.1"], "subjects": ["Add a column"], "resolved": 1}
            ],
        },
    )
    made.implementation_planning.plan_body_verification.plan_items[
        2
    ].self_fix_note = "Now nullable."
    return made


def plan_saying(text):
    """`blocked`, with `text` in every field that a planner, a verifier or a user can write."""
    fixed = {
        *("id", "status", "blocks", "kind", "verdict", "fixability", "gateResult", "gateBlockedBy"),
        *("selfFixStopReason", "digest"),
    }

    def filled(key, value):
        if key == "worker":
            return f"{text}{value}"
        return text if isinstance(value, str) and key not in fixed else value

    made = blocked()
    data = made.model_dump()
    for key in ("implementationPlanning", "clarificationItems", "verdictCard"):
        data[key] = with_leaves(data[key], filled)
    data["meta"] |= {"task": text, "taskKey": text, "runId": text}
    data["findings"][0]["sourceItems"][0]["evidence"] = text
    data["findings"][0]["reproduction"] = {"command": text, "expect": text, "outcome": "not-run"}
    return type(made).model_validate(data)
