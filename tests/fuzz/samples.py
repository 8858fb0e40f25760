"""Sound inputs of the kinds that tests/fixtures has no rich sample of."""

_PLACE = {
    "physicalLocation": {
        "artifactLocation": {"uri": "pay%20now.py", "uriBaseId": "SRC"},
        "region": {"startLine": 41, "endLine": 42},
    }
}
_RULE = {
    "id": "sql",
    "helpUri": "https://example.com/sql",
    "messageStrings": {"default": {"text": "{0} reaches {1}"}},
    "defaultConfiguration": {"level": "warning"},
    "properties": {"tags": ["security"], "security-severity": 8.8},
}
_NOTICE = {"level": "error", "message": {"text": "No parse"}, "locations": [_PLACE]}
SARIF = {
    "version": "2.1.0",
    "runs": [
        {
            "tool": {"driver": {"name": "Scan", "rules": [_RULE]}},
            "originalUriBaseIds": {"SRC": {"uri": "file:///code/src/"}},
            "artifacts": [{"location": {"uri": "db.py"}}],
            "invocations": [
                {"executionSuccessful": False, "toolExecutionNotifications": [_NOTICE]}
            ],
            "results": [
                {"ruleId": "sql", "message": {"text": "Unsafe"}, "locations": [_PLACE]},
                {
                    "ruleIndex": 0,
                    "message": {"id": "default", "arguments": ["name", "execute"]},
                    "locations": [{"physicalLocation": {"artifactLocation": {"index": 0}}}],
                    "suppressions": [{"status": "rejected"}],
                },
            ],
        }
    ],
}
BANDIT = {
    "errors": [{"filename": "old.py", "reason": "syntax error"}],
    "results": [
        {
            "test_id": "B602",
            "filename": "./pay.py",
            "issue_severity": "HIGH",
            "issue_text": "shell=True",
            "line_number": 4,
            "line_range": [3, 4],
            "more_info": "https://example.com/b602",
        }
    ],
}
ANTIGRAVITY = [
    {"event": "step_update", "conversation_id": "c-1", "step_update": {"text": "Reading"}},
    {
        "event": "result",
        "result": {
            "status": "SUCCESS",
            "response": "Yes.",
            "error": {"message": "quota exceeded, retry in 5s"},
            "usage": {"total_tokens": 9, "input_tokens": 5, "output_tokens": 4},
        },
    },
]
ANALYSIS = {
    "summary": "One defect.",
    "findings": [
        {
            "id": "F-1",
            "summary": "A retry charges the card twice",
            "category": "bug",
            "severity": "high",
            "evidence": ["No key is sent.", {"seen": "twice"}],
            "citations": [
                {"path": "src/pay.py", "line": 41, "endLine": 43, "quote": "charge(card)"},
                "src/cart.py:7-9",
            ],
            "ticketIds": ["SHOP-1"],
            "reproduction": {"command": "pytest -q", "expect": "charged twice"},
        },
        {"summary": "The total is rounded", "path": "src/sum.py", "lines": [3, 5]},
    ],
}
CONCLUSION = {
    "finalConclusion": "A retry sends no key. Send one.",
    "errorAnalysis": {"symptom": "Two charges", "rootCause": "No key"},
}
WORK = {
    "implementation": {
        "summary": "Sent a key.",
        "outOfPlanEdits": [{"path": "./setup.py", "reason": "A new dependency"}],
        "knowledgeGap": "How long a key is kept",
    }
}
VOTES = """\
### F-001
**Verdict**: DISAGREE
**Basis**: counter-evidence
**Explanation**: The key is sent:
```python
charge(card, key)
```

## F-002: AGREE
Explanation: I read it.
"""
PLAN_VOTES = """\
### P-Step-1.1
Verdict: DISAGREE(b)
Fixability: planner-fixable
Note: The path is wrong.
Explanation: There is no such file.

**P-Opt-1**
- Verdict: AGREE | Note: Tried two at once.
"""
