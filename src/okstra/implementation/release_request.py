"""The requests that close an implementation: a final verification, and a release handoff."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

from pydantic import PositiveInt

from okstra.contracts.goal import Goal
from okstra.contracts.workflow_spec import DEFAULT_MAX_PARTS, WorkflowSpec
from okstra.implementation.sources import RunSelector, spec_to_hand_off, spec_to_verify, workflow_of
from okstra.review.changes import Scope
from okstra.review.request import QuestionRequest, VotedRequest
from okstra.util.errors import BadInput, Fault
from okstra.workflow.task_type import TaskRequest, ValidatedSpec


@dataclass(frozen=True, slots=True, kw_only=True)
class VerificationRequest(VotedRequest):
    """A final verification: the roster examines an implementation's whole diff against its goal."""

    task_type: str = "final-verification"
    source: str | None = None
    """The implementation's run. By default the newest that fits `task_key` and `approved_plan`."""
    task_key: str | None = None
    approved_plan: Path | None = None
    max_parts: PositiveInt = DEFAULT_MAX_PARTS

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedSpec]:
        wanted = RunSelector(self.source, self.task_key, self.approved_plan)
        implementation, release = spec_to_verify(root, wanted)
        verified = release.source
        question = QuestionRequest(
            **{shared.name: getattr(self, shared.name) for shared in fields(VotedRequest)},
            task=_as_task(verified.goal),
            task_key=implementation.task_key,
            scope=Scope(
                base=verified.anchor_commit,
                commit=verified.head_commit,
                max_parts=self.max_parts,
                whole_repository=True,
            ),
        )
        with question.validate(root, is_dry=is_dry) as review:
            review.spec.closing = release
            yield review


@dataclass(frozen=True, slots=True, kw_only=True)
class HandoffRequest(TaskRequest):
    """A release handoff: the pull request text and the records for a verified branch."""

    task_type: str = "release-handoff"
    source: str | None = None
    """The verification's run. By default the newest that fits `task_key` and `approved_plan`."""
    task_key: str | None = None
    approved_plan: Path | None = None

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedSpec]:
        given = {
            "--access": self.access,
            "--network": self.network,
            "--no-sandbox": not self.sandbox,
            "--mcp-config": self.mcp_config,
        }
        if faults := [
            Fault("a handoff starts no agent", key=flag) for flag in given if given[flag]
        ]:
            raise BadInput.listing("the handoff", faults)
        wanted = RunSelector(self.source, self.task_key, self.approved_plan)
        verification, release = spec_to_hand_off(root, wanted)
        spec = WorkflowSpec(
            task_type=self.task_type,
            task=release.source.goal.objective,
            roster=[],
            closing=release,
            project_name=root.name,
            **self.as_spec_fields(),
        )
        if self.translate_to:  # The verification's agents are the only ones that it knows.
            verified = workflow_of(verification).spec
            spec.roster, spec.providers = verified.agents, verified.providers
            spec.prices = verified.prices
        yield ValidatedSpec(root, verification.task_key, spec)


def _as_task(goal: Goal) -> str:
    sections = {
        "Acceptance criteria": [f"{criterion.id}: {criterion.text}" for criterion in goal.criteria],
        "Write scope": goal.write_scope,
        "Checks, which okstra runs itself": goal.checks,
    }
    lists = (
        f"### {title}\n\n" + "\n".join(f"- {line}" for line in lines)
        for title, lines in sections.items()
    )
    return "\n\n".join([goal.objective, *lists])
