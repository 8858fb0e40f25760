"""What an approval holds fixed."""

from okstra.contracts.report import Report
from okstra.rules.digests import content_digest


def plan_digest(report: Report) -> str:
    """Of the task, the plan with its votes, and the questions with their answers."""
    pinned = {"meta": {"task"}, "implementation_planning": True, "clarification_items": True}
    return content_digest(report, pinned)
