"""`okstra goal`: show or revise the frozen goal of an implementation."""

import getpass
import json
import os
from typing import Any

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Group
from okstra.cli.views.next_commands import with_next
from okstra.contracts.goal import Goal, Waiver
from okstra.contracts.receipt import Evidence
from okstra.implementation import goals
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.implementation.rules.goals.revising import Revision
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run, id_to_type, list_runs
from okstra.util import clock, log
from okstra.util.errors import BadInput
from okstra.util.text import one_line, printable


@click.group("goal", cls=Group)
def command() -> None:
    """The goal is an implementation's objective, criteria and checks. It is frozen when the work
    starts, so that no agent can make it easier.

    Examples:
        okstra goal show
    """


@command.command()
@options.run_argument_or("the newest implementation")
@options.as_json
@options.project_root
def show(run: str | None, as_json: bool, project_root: str | None) -> int:
    """List each of the goal's criteria, with its evidence.

    Examples:
        okstra goal show
        okstra goal show implementation-001 --json
    """
    layout = _find(run, project_root)
    standing = goals.goal_status(layout)
    terminal.emit(_as_json(layout.run_id, standing) if as_json else _as_text(layout, standing))
    return 0


@command.command()
@options.run_argument_or("the newest implementation")
@click.option("--objective", metavar="TEXT", help="What the work is to achieve.")
@click.option(
    "--accept",
    metavar="TEXT",
    multiple=True,
    help="A criterion. Those that you give replace the old ones. Repeatable.",
)
@click.option(
    "--drop",
    metavar="ID",
    multiple=True,
    help="A criterion to remove. One with a command of its own goes only this way. Repeatable.",
)
@click.option(
    "--stage",
    type=int,
    metavar="N",
    help="In a plan, the stage that --check, --write and --waive are about.",
)
@click.option(
    "--check",
    "checks",
    metavar="CMD",
    multiple=True,
    help="A shell command that exits 0 once the work is done. Repeatable.",
)
@click.option(
    "--write",
    metavar="GLOB",
    multiple=True,
    help="A file, folder or glob that may be edited. Repeatable.",
)
@click.option(
    "--waive",
    metavar="REASON",
    help="Go on without the stage's conformance script, for this reason.",
)
@click.option("--reason", metavar="TEXT", help="Why the goal changes. It goes into the journal.")
@options.as_json
@options.project_root
def revise(
    run: str | None,
    waive: str | None,
    reason: str | None,
    as_json: bool,
    project_root: str | None,
    **changes: Any,
) -> int:
    """Change the goal of an implementation.

    What you give replaces what the goal had, in that run alone. `okstra resume` then goes on.

    Examples:
        okstra goal revise --check "pytest -q tests/unit"
    """
    goals.refuse_a_worker()
    layout = _find(run, project_root)
    waiver = None if waive is None else _waiver(waive)
    goal = goals.revise(layout, Revision(waiver=waiver, **changes), reason)
    terminal.emit(
        json.dumps(_summary(layout.run_id, goal))
        if as_json
        else with_next("The goal is revised.", _resume(layout))
    )
    return 0


def _find(run: str | None, project_root: str | None) -> RunLayout:
    root = find_project_root(project_root)
    if run is not None:
        return find_run(root, run)
    for layout in reversed(list_runs(root)):
        if layout.task_type == "implementation":
            return layout
    raise BadInput(f"there is no implementation in {root}, and so no goal")


def _resume(layout: RunLayout) -> str:
    return f"okstra resume {id_to_type(layout.root, layout.run_id)}"


def _waiver(reason: str) -> Waiver:
    if not reason.strip():
        raise BadInput("--waive: found nothing, expected a reason")
    return Waiver(acknowledged_by=_user(), reason=reason, at=clock.now(), scope="the whole stage")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError) as error:  # As in a container that runs under a bare uid.
        log.swallowed(error)
        return f"uid {os.getuid()}"


def _summary(run_id: str, goal: Goal) -> dict[str, object]:
    return {
        "ok": True,
        "runId": run_id,
        "fingerprint": fingerprint(goal),
        "objective": goal.objective,
        "writeScope": goal.write_scope,
        "checks": goal.checks,
    }


def _as_json(run_id: str, standing: goals.GoalStatus) -> str:
    head = standing.head_commit
    criteria = [criterion.model_dump(mode="json") for criterion in standing.criteria]
    for run in (run for criterion in criteria for run in criterion["evidence"]):
        run["stale"] = run["commit"] != head
    facts = {"headCommit": head, "awaitsResume": standing.is_pending, "criteria": criteria}
    return json.dumps(_summary(run_id, standing.goal) | facts)


def _as_text(layout: RunLayout, standing: goals.GoalStatus) -> str:
    goal = standing.goal
    lines = [
        f"Goal of {layout.run_id} ({fingerprint(goal)[:12]}): {one_line(goal.objective, 600)}",
        f"Write scope: {', '.join(map(one_line, goal.write_scope))}",
    ]
    for stated, criterion in zip(goal.criteria, standing.criteria, strict=True):
        runs = {run.command: _described(run, standing.head_commit) for run in criterion.evidence}
        lines += [
            "",
            f"{criterion.id}  {'met' if criterion.met else 'not met'}: {one_line(criterion.text)}",
        ]
        lines += [f"  {one_line(c)}: {runs.get(c, 'not run')}" for c in goal.checks_of(stated)]
    if standing.is_pending:
        lines += ["", with_next("It was revised.", _resume(layout))]
    return printable("\n".join(lines))


def _described(run: Evidence, head: str) -> str:
    ending = one_line(run.message) if run.message else f"exit {run.exit_code}"
    stale = "" if run.commit == head else ", stale: the branch is at another commit"
    return f"{ending} on {run.commit[:10]}, output {run.output_digest[:12]}{stale}"
