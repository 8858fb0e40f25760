"""`okstra convergence`: the steps of a vote on findings, for a lead that takes them itself."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from okstra.cli import terminal
from okstra.cli.command_classes import Group
from okstra.cli.convergence_examples import EXAMPLES
from okstra.cli.step_commands import file_option, read_final_state, report, step, write_document
from okstra.contracts.base import Model
from okstra.contracts.convergence import (
    CriticBatch,
    Groups,
    RoundPlan,
    RoundResults,
    WorkState,
)
from okstra.contracts.step_files import read_model, results_beside
from okstra.review.rules import convergence, convergence_replay
from okstra.review.rules.provenance import invented_links
from okstra.supervisor.in_lead import checkpoint_beside
from okstra.util import locks
from okstra.util.errors import BadInput, Fault, describe_os_error


@click.group("convergence", cls=Group)
def command() -> None:
    """Start with seed, repeat plan-round and apply-round until no round is due, and then finalize.
    Each step prints one JSON object. Refused input exits 2 and changes nothing.

    Examples:
        okstra convergence example --kind groups
    """


_work_state = file_option(
    "--work-state", "work_path", "The file that holds the work between steps."
)


@step(command, "example")
@click.option(
    "--kind",
    type=click.Choice(list(EXAMPLES)),
    required=True,
    metavar="KIND",
    help="Which input to print.",
)
def example(kind: str) -> None:
    """Print a valid input for one of the steps.

    Examples:
        okstra convergence example --kind groups
    """
    terminal.emit(json.dumps(EXAMPLES[kind], indent=2))


@step(command, "seed")
@file_option("--groups", "groups_path", "The findings, grouped by defect.")
@_work_state
@file_option("--final-state", "final_path", "An earlier final state to go on from.", required=False)
def seed(groups_path: Path, work_path: Path, final_path: Path | None) -> None:
    """Start a vote on grouped findings.

    This creates the work state, or goes on with it if the groups are the same.

    Examples:
        okstra convergence seed --groups groups.json --work-state work.json
    """
    groups = read_model(groups_path, Groups)
    fresh = convergence.seed(groups)
    results = results_beside(groups_path, (entry.worker_id for entry in groups.workers))
    if invented := invented_links(groups.groups, results):
        raise BadInput.listing(str(groups_path), [Fault(link) for link in invented])
    finished = _finished_work(final_path, fresh) if final_path and final_path.exists() else None
    work_path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(work_path):
        if work_path.exists():
            action, state = "resumed", read_model(work_path, WorkState)
            _refuse_other_groups(work_path, state, fresh)
        else:
            action, state = ("restored", finished) if finished else ("created", fresh)
            write_document(work_path, state)
    checkpoint_beside(groups_path, "phase-5.5-convergence")
    report(
        action,
        groupsDigest=state.groups_digest,
        findings=len(state.findings_by_id),
        roundsApplied=len(state.round_history),
        roundDue=_is_round_due(state),
    )


@step(command, "plan-round")
@_work_state
@file_option("--plan", "plan_path", "Where to write the plan.")
def plan_round(work_path: Path, plan_path: Path) -> None:
    """Say who must vote on what in the next round.

    A plan with no dispatches means that no round is due.

    Examples:
        okstra convergence plan-round --work-state work.json --plan plan.json
    """
    plan = convergence.plan_round(read_model(work_path, WorkState))
    _write_output(plan_path, plan, work_path)
    terminal.emit(json.dumps(plan.model_dump(mode="json")))


@step(command, "apply-round")
@_work_state
@file_option("--plan", "plan_path", "The plan that the votes answer.")
@file_option("--results", "results_path", "The votes, shaped like `example --kind round-results`.")
def apply_round(work_path: Path, plan_path: Path, results_path: Path) -> None:
    """Count the votes of the round that is due.

    Examples:
        okstra convergence apply-round --work-state w.json --plan p.json --results r.json
    """
    plan, results = read_model(plan_path, RoundPlan), read_model(results_path, RoundResults)
    with _locked(work_path):
        state = convergence.apply_round(read_model(work_path, WorkState), plan, results)
        write_document(work_path, state)
    record = state.round_history[-1]
    votes = [v for f in state.findings_by_id.values() for v in f.votes if v.round == record.round]
    report(
        "applied",
        round=record.round,
        resolvedCount=record.resolved_count,
        carriedForwardCount=record.carried_forward_count,
        verificationErrors=sum(vote.verdict == "verification-error" for vote in votes),
        roundDue=_is_round_due(state),
    )


@step(command, "apply-critic-gaps")
@_work_state
@file_option(
    "--results",
    "results_path",
    "The gaps and their votes, shaped like `example --kind critic-batch`.",
)
def apply_critic_gaps(work_path: Path, results_path: Path) -> None:
    """Add the critic's findings that won their vote.

    A gap is added if more voters support it than oppose it.

    Examples:
        okstra convergence apply-critic-gaps --work-state work.json --results gaps.json
    """
    batch = read_model(results_path, CriticBatch)
    with _locked(work_path):
        state = convergence.apply_critic_gaps(read_model(work_path, WorkState), batch)
        write_document(work_path, state)
    checkpoint_beside(work_path, "phase-5.6-critic")
    report(
        "applied",
        accepted={
            f.candidate_id: name for name, f in state.findings_by_id.items() if f.candidate_id
        },
        rejected=[gap.candidate_id for gap in state.rejected_gaps],
    )


@step(command, "finalize")
@_work_state
@file_option("--output", "final_path", "Where to write the final state.")
def finalize(work_path: Path, final_path: Path) -> None:
    """Classify every finding, once no round is due.

    Examples:
        okstra convergence finalize --work-state work.json --output final.json
    """
    final = convergence.finalize(read_model(work_path, WorkState))
    _write_output(final_path, final, work_path)
    report(
        "finalized",
        classifications=Counter(sorted(finding.classification for finding in final.findings)),
        round2SkippedReason=final.round2_skipped_reason,
    )


@step(command, "validate")
@file_option("--state", "final_path", "The final state to check.")
def validate(final_path: Path) -> None:
    """Recompute a final state from its votes.

    Exits 2 if it differs.

    Examples:
        okstra convergence validate --state final.json
    """
    report("validated", findings=len(read_final_state(final_path).findings))


def _finished_work(final_path: Path, fresh: WorkState) -> WorkState:
    state = convergence_replay.replay(read_final_state(final_path))
    _refuse_other_groups(final_path, state, fresh)
    return state


def _refuse_other_groups(path: Path, existing: WorkState, fresh: WorkState) -> None:
    if existing.groups_digest != fresh.groups_digest:
        raise BadInput(
            f"{path} holds work on other groups (groupsDigest {existing.groups_digest[:12]}, "
            f"not {fresh.groups_digest[:12]}); name another file, or delete it to start again"
        )


def _is_round_due(state: WorkState) -> bool:
    return bool(convergence.plan_round(state).dispatches)


@contextmanager
def _locked(work_path: Path) -> Iterator[None]:
    """Lock the work state, so that of two steps that run at once, neither loses its update.

    The lock is on the folder, because each write replaces the file.
    """
    try:
        folder = os.open(work_path.parent, os.O_RDONLY)
    except OSError as error:
        raise BadInput(describe_os_error(error)) from None
    try:
        locks.acquire(folder, work_path.parent)
        yield
    finally:
        os.close(folder)


def _write_output(path: Path, document: Model, work_path: Path) -> None:
    if os.path.realpath(path) == os.path.realpath(work_path):
        raise BadInput(f"{path} is the work state, and would be lost; name another file")
    write_document(path, document)
