"""Finds and checks the earlier run that a final verification or a release handoff is about."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.comparison import content_digest
from okstra.contracts.receipt import VerifiedCommit
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import ReleaseSpec
from okstra.git.repository import Repository
from okstra.implementation.rules.goals.judging import describe_finding
from okstra.implementation.rules.goals.ordering import name_stages
from okstra.implementation.worktree_setup import setup_of
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout, data_path
from okstra.journal.project import find_run, list_runs, run_by_id
from okstra.journal.state import WorkflowState
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.text import join_limited
from okstra.workflow.task_type import required


@dataclass(frozen=True, slots=True)
class RunSelector:
    """Names an earlier run. By default it is the one of its type that was last at work."""

    run: str | None = None
    task_key: str | None = None
    plan: Path | None = None


@dataclass(frozen=True, slots=True)
class _Source:
    layout: RunLayout
    workflow: WorkflowState
    report: Report
    proven: VerifiedCommit

    @property
    def run(self) -> str:
        return shlex.quote(self.layout.run_id)


def _find(root: Path, task_type: str, wanted: RunSelector) -> RunLayout:
    if wanted.run is not None:
        layout = find_run(root, wanted.run, here_only=True)
        if layout.task_type != task_type:
            raise BadInput(
                f"--from: {layout.run_id} is a run of the type {layout.task_type}, expected "
                f"{task_type}. Leave out --from to take the newest of those"
            )
        return layout
    runs = [run for run in list_runs(root) if run.task_type == task_type]
    runs.sort(key=lambda run: run.journal.stat().st_mtime_ns, reverse=True)
    for layout in (run for run in runs if wanted.task_key in (None, run.task_key)):
        if wanted.plan is None or _plan_of(layout) == real_path(data_path(wanted.plan)):
            return layout
    command = "implement" if task_type == "implementation" else f"run --type {task_type}"
    raise BadInput(f"there is no such {task_type} yet; start with `okstra {command}`")


def spec_to_verify(root: Path, wanted: RunSelector) -> tuple[RunLayout, ReleaseSpec]:
    """Pin the task's branch as it is now, with whatever the user has committed to it since."""
    repository, source = Repository.of(root), _read(_find(root, "implementation", wanted))
    receipt = required(source.report.implementation)
    spec = required(source.workflow.spec.implementation)
    if source.workflow.revised_goal:
        raise BadInput(f"the goal of {source.run} was revised; run `okstra resume {source.run}`")
    undone = [result.stage for result in receipt.stages if result.status != "done"]
    if left := sorted([*undone, *receipt.stages_left]):
        raise BadInput(
            f"{source.run} has not done {name_stages(left)}, so there is nothing to verify yet"
        )
    proven, head = source.proven, _tip(repository, source.proven)
    if head != proven.head_commit:
        proven.conditions.append(
            f"the branch has moved since {source.run}, so its receipt does not cover what "
            f"changed after {proven.head_commit[:10]}"
        )
        proven.head_commit, proven.commits = head, repository.commits(proven.anchor_commit, head)
    return source.layout, ReleaseSpec(
        source_run=source.layout.run_id,
        source=proven,
        plan_path=receipt.plan_path,
        place=spec.place,
        setup=setup_of(source.workflow, spec),
    )


def spec_to_hand_off(root: Path, wanted: RunSelector) -> tuple[RunLayout, ReleaseSpec]:
    repository, source = Repository.of(root), _read(_find(root, "final-verification", wanted))
    proven, spec = source.proven, required(source.workflow.spec.closing)
    again = f"`okstra run --type final-verification --from {shlex.quote(spec.source_run)}`"
    if proven.outcome == "failed":
        raise BadInput(
            f"{source.run} has failed: {join_limited(proven.failures)}. Fix that, then run {again}"
        )
    if (head := _tip(repository, proven)) != proven.head_commit:
        raise BadInput(
            f"{proven.branch} is at {head[:10]}, and {source.run} verified "
            f"{proven.head_commit[:10]}; run {again}"
        )
    if _has_another_goal(run_by_id(root, spec.source_run), proven.goal_fingerprint):
        raise BadInput(f"the goal was revised after {source.run}; once it is met, run {again}")
    standing = (finding for finding in source.report.findings if finding.standing != "refuted")
    changes = {"source_run": source.layout.run_id, "source": proven}
    return source.layout, spec.model_copy(
        update=changes | {"risks": list(map(describe_finding, standing))}
    )


def _has_another_goal(implementation: RunLayout | None, fingerprint: str) -> bool:
    workflow = workflow_of(implementation) if implementation else None
    return bool(workflow and (workflow.revised_goal or workflow.goal_fingerprint != fingerprint))


def _plan_of(layout: RunLayout) -> Path | None:
    spec = workflow_of(layout).spec
    plan = spec.implementation.plan if spec.implementation else None
    path = plan.path if plan else spec.closing.plan_path if spec.closing else None
    return real_path(layout.root / path) if path else None


def workflow_of(layout: RunLayout) -> WorkflowState:
    with JournalReader(layout) as journal:
        journal.refresh()
    if journal.state.workflow is None:
        raise BadInput(f"{layout.run_id} is a plain batch, and has proved no commit")
    return journal.state.workflow


def _read(layout: RunLayout) -> _Source:
    workflow, run = workflow_of(layout), shlex.quote(layout.run_id)
    if workflow.upshot.outcome is None:
        raise BadInput(f"{run} has no receipt; if it is unfinished, run `okstra resume {run}`")
    report = read_model(layout.report_data, Report)
    if report.proven is None or workflow.report_digest != content_digest(report):
        raise BadInput(
            f"the report of {run} has been edited; `okstra validate-run {run}` says where"
        )
    shared = {name: getattr(report.proven, name) for name in VerifiedCommit.model_fields}
    return _Source(layout, workflow, report, VerifiedCommit(**shared))


def _tip(repository: Repository, proven: VerifiedCommit) -> str:
    if head := repository.tip(proven.branch):
        return head
    command = shlex.join(["git", "branch", proven.branch, proven.head_commit])
    raise BadInput(f"the branch {proven.branch} is gone; `{command}` restores it")
