"""The inputs that `okstra convergence example` prints. Together they make one whole vote."""

from typing import Any

Json = dict[str, Any]

_CLAUDE, _CODEX, _GEMINI = "claude-worker", "codex-worker", "gemini-worker"
_TASK = {"schemaVersion": "1.0", "taskKey": "shop/double-charge"}
_DISPATCHES = [
    {"worker": _CLAUDE, "status": "completed", "durationMs": 41200},
    {"worker": _CODEX, "status": "completed", "durationMs": 38700},
    {"worker": _GEMINI, "status": "completed", "durationMs": 52300},
]


def _group(finding_id: str, summary: str, evidence: str, items: dict[str, str]) -> Json:
    return {
        "findingId": finding_id,
        "summary": summary,
        "category": "bug",
        "ticketIds": ["SHOP-12"],
        "originWorker": next(iter(items)),
        "originEvidence": evidence,
        "evidenceArtifacts": [],
        "discoveredBy": {w: {"itemId": item, "evidence": evidence} for w, item in items.items()},
        "sourceItems": [{"worker": w, "itemId": item} for w, item in items.items()],
    }


def _vote(verdict: str, explanation: str, basis: str | None = None) -> Json:
    return {"verdict": verdict, "disagreeBasis": basis, "explanation": explanation}


_GROUPS = _TASK | {
    "config": {
        "enabled": True,
        "adversarial": False,
        "maxRounds": 2,
        "effectiveMaxRounds": 2,
        "verificationMode": "lightweight",
    },
    "workers": [
        {"workerId": _CLAUDE, "audience": "analysis", "family": "anthropic"},
        {"workerId": _CODEX, "audience": "analysis", "family": "openai"},
        {"workerId": _GEMINI, "audience": "analysis", "family": "google"},
        {"workerId": "report-writer", "audience": "report-writer"},
    ],
    "groups": [
        _group(
            "F-001",
            "A retry after a timeout charges the card again",
            "src/pay.py:41",
            {_CLAUDE: "F-1", _CODEX: "F-2", _GEMINI: "F-1"},
        ),
        _group("F-002", "The order is saved before the charge", "src/cart.py:88", {_CLAUDE: "F-2"}),
        _group("F-003", "Totals are summed as floats", "src/cart.py:17", {_CODEX: "F-1"}),
    ],
}

_ROUND_RESULTS = {
    "schemaVersion": "1.0",
    "round": 1,
    "dispatches": _DISPATCHES,
    "votesByFinding": {
        "F-002": {
            _CODEX: _vote("agree", "save() commits on line 88, and charge() runs on line 90."),
            _GEMINI: _vote("supplement", "A declined card leaves the order marked as paid."),
        },
        "F-003": {
            _CLAUDE: _vote("disagree", "Prices are Decimal: src/item.py:9.", "counter-evidence"),
            _GEMINI: _vote("disagree", "No float is shown to reach the sum.", "burden-not-met"),
        },
    },
}

_CRITIC = _TASK | {"mode": "coverage", "provider": "codex"}
_CANDIDATE: Json = {
    "candidateId": "CG-001",
    "summary": "A webhook that is delivered twice refunds twice",
    "category": "bug",
    "ticketIds": ["SHOP-12"],
    "originEvidence": "src/hooks.py:23",
    "evidenceArtifacts": [],
}
_VOTES_ON_CANDIDATE = {
    _CLAUDE: _vote("agree", "The event's id is never stored."),
    _CODEX: _vote("agree", "Nothing on the way to refund() looks for a repeat."),
    _GEMINI: _vote("unverifiable", "It depends on whether the gateway delivers twice."),
}

EXAMPLES: dict[str, Json] = {
    "groups": _GROUPS,
    "round-results": _ROUND_RESULTS,
    "critic-results": {
        **_CRITIC,
        "terminalStatus": "completed",
        "durationMs": 64000,
        "candidates": [_CANDIDATE],
    },
    "critic-batch": {
        **_CRITIC,
        "modelExecutionValue": "gpt-5",
        "dispatches": _DISPATCHES,
        "gaps": [_CANDIDATE | {"votes": _VOTES_ON_CANDIDATE}],
    },
}
