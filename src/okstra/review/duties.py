"""What a worker's duty means for its job. `okstra run` and `okstra agent-prompt` share this."""

from okstra.contracts.findings import Expectation
from okstra.contracts.workflow_spec import RosterMember


def analysis_expected_of(member: RosterMember, task_type: str) -> Expectation:
    """The kind of answer that a worker's analysis is checked as."""
    if member.is_analyser:
        return Expectation(kind="sarif")
    is_planning = task_type == "implementation-planning"
    return Expectation(kind="plan-analysis" if is_planning else "analysis")


def dispatch_kind_of(duty: str) -> str:
    return "initial" if duty == "analysis" else duty


def part_suffix(part: int, part_count: int) -> str:
    """What sets a job's id apart from those for the other parts of the same work."""
    return f"-part-{part}" if part_count > 1 else ""
