"""The request for an answer. It is checked as any question is, but has fewer options."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from okstra.contracts.workflow_spec import RosterMember
from okstra.review.request import QuestionRequest
from okstra.util.errors import Fault
from okstra.workflow.options import task_faults, task_key_faults
from okstra.workflow.task_type import TaskRequest, ValidatedRequest

_CANNOT_ANSWER = "analysers cannot answer a question"


@dataclass(frozen=True, slots=True, kw_only=True)
class AskRequest(TaskRequest):
    """A question that wants an answer and not a list of defects, as `okstra ask` puts it."""

    task: str
    """The question."""
    task_key: str = "ask"
    task_type: str = "ask"
    workers: Sequence[str] = ()
    """Each is `provider[:model]`. By default, the configured roster or whoever is logged in."""
    rounds: Annotated[int, Field(ge=0, le=10)] = 2
    adversarial: bool = False
    min_workers: PositiveInt | None = None
    instructions: bool = True
    """Whether workers get the project's conventions, such as AGENTS.md."""

    def validate(self, root: Path, *, is_dry: bool) -> AbstractContextManager[ValidatedRequest]:
        question = _AgentsOnlyQuestion(
            **{own.name: getattr(self, own.name) for own in fields(self)}
        )
        return question.validate(root, is_dry=is_dry)


@dataclass(frozen=True, slots=True, kw_only=True)
class _AgentsOnlyQuestion(QuestionRequest):
    """A question that is put to no analyser, since those never read it."""

    def _usable_members(self, roster: list[RosterMember], notes: list[str]) -> list[RosterMember]:
        agents = [member for member in roster if not member.is_analyser]
        if agents and (left_out := [member.provider for member in roster if member.is_analyser]):
            notes.append(f"{_CANNOT_ANSWER}, so these are left out: {', '.join(left_out)}")
        return agents or roster

    def _faults(self, roster: Sequence[RosterMember], *, has_workers: bool) -> Iterator[Fault]:
        yield from task_faults(self.task, key="QUESTION")
        yield from task_key_faults(self.task_key)
        analysers = [member.provider for member in roster if member.is_analyser]
        if analysers or not has_workers:
            cause = (
                f"{_CANNOT_ANSWER} ({', '.join(analysers)})"
                if analysers
                else "no agent CLI is installed and logged in"
            )
            advice = "name an agent with --workers, or log in to an agent CLI such as claude"
            yield Fault(f"{cause}; {advice}. Check with `okstra doctor`", key="--workers")
