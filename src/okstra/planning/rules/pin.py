"""What an approval holds fixed."""

from okstra.contracts.digests import content_digest
from okstra.contracts.report import Report


def plan_digest(report: Report) -> str:
    """Of the task, the plan with its votes, and the questions with their answers."""
    pinned = {"meta": {"task"}, "implementation_planning": True, "clarification_items": True}
    return content_digest(report, pinned)
