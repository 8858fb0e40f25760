"""Valid plans to start from: one with a row of every kind, and the smallest useful one."""

from typing import Any

from okstra.contracts.planning import Plan
from okstra.contracts.report import Proof, Report
from okstra.planning.rules.items import extract, kind_of
from okstra.util.version import VERSION

_TASK = "A retried checkout request must not create a second order."
_WORKERS = {"claude": "anthropic", "codex": "openai", "gemini": "google"}

_PLAN: dict[str, Any] = {
    "optionCandidates": [
        {
            "name": "Request key",
            "summary": "The client sends a key with each checkout. A unique index refuses a "
            "second order with that key, and the first order is returned instead.",
            "files": ["db/migrations/0007_request_key.sql", "shop/checkout.py"],
        },
        {
            "name": "Time window",
            "summary": "Refuse an order whose cart equals one of the last minute.",
            "files": ["shop/checkout.py"],
        },
    ],
    "tradeoffMatrix": [
        {
            "option": "Request key",
            "gains": "It is exact, however late the retry comes.",
            "costs": "It needs a new column, and clients must send the key.",
        },
        {
            "option": "Time window",
            "gains": "No client has to change.",
            "costs": "It refuses a real second order, and misses a late retry.",
        },
    ],
    "recommendedOption": {
        "name": "Request key",
        "rationale": "Only a key tells a retry from a second purchase of the same cart.",
    },
    "stages": [
        {
            "stage": 1,
            "title": "Store the request key",
            "writePaths": ["db/migrations/0007_request_key.sql"],
            "steps": [
                {
                    "action": "Add a nullable request_key column to orders, with a unique index.",
                    "files": ["db/migrations/0007_request_key.sql"],
                    "outcome": "A second row with the same key is refused.",
                }
            ],
            "checks": ["make migrate"],
            "conformance": {"exemption": "Nothing reads the column until the next stage."},
        },
        {
            "stage": 2,
            "title": "Answer a retry with the first order",
            "dependsOn": [1],
            "writePaths": ["shop/checkout.py", "tests/"],
            "steps": [
                {
                    "action": "Test that two checkouts with one key leave one order.",
                    "files": ["tests/test_checkout.py"],
                    "outcome": "The new test fails.",
                },
                {
                    "action": "In place_order, return the stored order when its key exists.",
                    "files": ["shop/checkout.py"],
                    "outcome": "The new test passes.",
                },
            ],
            "checks": ["pytest tests/test_checkout.py"],
            "conformance": {"script": "sh tests/retry_checkout.sh"},
        },
    ],
    "dependencies": [
        {
            "item": "The database allows many nulls in a unique index.",
            "risk": "Existing orders have no key, so the index could not be built.",
            "mitigation": "Run make migrate on a copy of the live data first.",
        }
    ],
    "validationChecklist": [
        {
            "check": "A retried checkout leaves one order.",
            "command": "pytest tests/test_checkout.py",
            "expected": "Exit 0: both answers carry the same order id.",
        }
    ],
    "rollback": [
        {
            "trigger": "More checkouts fail after the release than before it.",
            "action": "Revert shop/checkout.py, and only then drop the column.",
        }
    ],
    "requirementCoverage": [
        {
            "id": "R-001",
            "source": "brief:Task",
            "requirement": "A retried checkout creates no second order.",
            "coveredBy": "Stages 1 and 2",
            "status": "covered",
        },
        {
            "id": "R-002",
            "source": "derived:R-001",
            "requirement": "A retry gets the same answer as the first request.",
            "coveredBy": "Stage 2, step 2",
            "status": "covered",
        },
        {
            "id": "R-003",
            "source": "contract:every change of behaviour has a test",
            "requirement": "A test shows the duplicate before the fix.",
            "coveredBy": "Step 2.1",
            "status": "covered",
        },
    ],
    "variationPoints": [
        {
            "behavior": "How a checkout without a key is treated",
            "variants": ["accept it, as today", "refuse it once every client sends one"],
            "decision": "No seam: it is one condition in place_order.",
        }
    ],
    "designPreparation": [
        {
            "id": "PREP-001",
            "topic": "The shape of the request key",
            "decision": "Text of at most 64 characters, unique for each customer. Old rows "
            "keep null.",
        }
    ],
    "designSurfaceCoverage": [{"stage": 1, "kind": "stored-data", "preparationIds": ["PREP-001"]}],
    "crossProjectDependencies": [
        {"project": "storefront", "need": "Send one key for each checkout, and again on a retry."}
    ],
    "decisionDrafts": [
        {
            "id": "D-0001",
            "title": "The client chooses the key",
            "decision": "The client makes the key, and the shop only stores it.",
            "hardToReverse": "Released clients will rely on it.",
            "alternatives": ["The shop hands out a key when the cart is opened."],
        }
    ],
}

_SMALL_PLAN: dict[str, Any] = {
    "optionCandidates": [
        {"name": "Round once", "summary": "Round a cart's total, and not each of its lines."}
    ],
    "recommendedOption": {"name": "Round once", "rationale": "It is what the invoice does."},
    "stages": [
        {
            "stage": 1,
            "title": "Round the total once",
            "writePaths": ["shop/cart.py", "tests/test_cart.py"],
            "steps": [
                {
                    "action": "In Cart.total, add up the exact prices and round only the sum.",
                    "files": ["shop/cart.py"],
                },
                {
                    "action": "Test that three lines of 0.335 come to 1.01.",
                    "files": ["tests/test_cart.py"],
                    "outcome": "It passes, and fails without the first step.",
                },
            ],
            "checks": ["pytest tests/test_cart.py"],
        }
    ],
    "requirementCoverage": [
        {
            "id": "R-001",
            "source": "brief:Task",
            "requirement": "A cart's total equals that of its invoice.",
            "coveredBy": "Stage 1",
            "status": "covered",
        }
    ],
}

_COUNTEREXAMPLES = {
    "Opt": "Tried a retry after two minutes; the trade-offs say what each option does with it.",
    "Step": "Tried two requests with one key at the same moment; one order is left.",
    "Dep": "Looked for a need that the plan does not list, and found none.",
    "Val": "Tried the check against the unfixed code; it fails there.",
    "Rb": "Tried stopping between the two actions; the old code ignores the column.",
    "Req": "Looked for a case that the cited steps leave out, and found none.",
    "Var": "Looked for a third variant that would need a seam, and found none.",
    "Prep": "Tried one key from two customers; both orders are kept.",
}


def example_plan() -> Plan:
    return Plan.model_validate(_PLAN)


def small_example_plan() -> Plan:
    """Return the example for a planner. It is small, as a planner writes as much as it sees."""
    return Plan.model_validate(_SMALL_PLAN)


def example_report() -> Report:
    """The plan as a whole report, which three workers have passed."""
    items = [
        {
            "id": item.id,
            "subject": item.subject,
            "verdicts": [
                {"worker": worker, "verdict": "AGREE", "note": _COUNTEREXAMPLES[kind_of(item.id)]}
                for worker in _WORKERS
            ],
        }
        for item in extract(example_plan())
    ]
    return Report.model_validate(
        {
            "meta": {
                "runId": "example/implementation-planning-001",
                "taskKey": "example",
                "taskType": "implementation-planning",
                "task": _TASK,
                "projectName": "shop",
                "createdAt": "2025-01-01T00:00:00Z",
                "okstraVersion": VERSION,
            },
            "verdictCard": {"finalConclusion": "Give each checkout a request key, in two stages."},
            "roster": [
                {"workerId": worker, "provider": worker, "family": family, "answered": True}
                for worker, family in _WORKERS.items()
            ],
            "findings": [],
            "crossVerification": {
                "enabled": True,
                "adversarial": True,
                "maxRounds": 2,
                "roundHistory": [],
                "round2SkippedReason": "queue-empty",
            },
            "executionStatus": [],
            "debrief": {
                "speed": {"wallMs": 0, "workerMs": 0},
                "cost": {"models": []},
                "proof": dict.fromkeys(Proof.model_fields, 0),
            },
            "implementationPlanning": {
                **_PLAN,
                "planBodyVerification": {"gateResult": "passed", "planItems": items},
            },
        }
    )
