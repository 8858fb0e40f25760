"""What an approval holds fixed."""

import json

from okstra.contracts.report import Report
from okstra.rules.text import digest_of


def plan_digest(report: Report) -> str:
    """Of the task, the plan with its votes, and the questions with their answers.

    Defaults are left out, so that a field which a later release adds withdraws no approval.
    """
    pinned = report.model_dump(
        mode="json",
        include={"meta": {"task"}, "implementation_planning": True, "clarification_items": True},
        exclude_defaults=True,
    )
    return digest_of(json.dumps(pinned, sort_keys=True, separators=(",", ":")))
