"""How an implementation's worktrees are set up, and what to add when a check lacks something."""

import json
import posixpath
import shlex
from collections.abc import Sequence

from okstra.contracts.base import Model
from okstra.contracts.isolation import WorktreeSetup
from okstra.contracts.workflow_spec import ImplementationSpec
from okstra.git.missing import Missing
from okstra.intake.config import load_settings
from okstra.journal.state import WorkflowState
from okstra.util.text import join_limited, one_line
from okstra.workflow.context import Context

_STEP = "worktree set-up"


class ChosenSetup(Model):
    """The set-up that a pass over the workflow uses."""

    setup: WorktreeSetup
    may_change: bool = False
    """No agent has started, so a resume reads the configuration again."""


async def choose_setup(kernel: Context, spec: ImplementationSpec) -> ChosenSetup:
    def choose() -> ChosenSetup:
        workflow = kernel.workflow_state
        if kernel.generation == 0:
            return ChosenSetup(setup=spec.setup, may_change=True)
        if any(job.provider for job in workflow.jobs.values()):
            return ChosenSetup(setup=setup_of(workflow, spec))
        return ChosenSetup(setup=load_settings(kernel.layout.root).worktree, may_change=True)

    return await kernel.step(_STEP, choose, returns=ChosenSetup, inputs=kernel.generation)


def setup_of(workflow: WorkflowState, spec: ImplementationSpec) -> WorktreeSetup:
    """The worktree set-up that the run last used."""
    chosen = workflow.facts.get(_STEP)
    return ChosenSetup.model_validate(chosen.value).setup if chosen else spec.setup


def explain_missing(
    command: str, missing: Sequence[Missing], setup: WorktreeSetup, run_id: str
) -> str:
    """Say what a check lacks, and give a setting that adds a copy of it to `setup`."""
    commands = filter(None, [*map(_copy_command, missing), setup.setup_command])
    extended = setup.model_copy(update={"setup_command": " && ".join(commands)})
    setting = {"worktree": extended.model_dump(mode="json", exclude_defaults=True)}
    sentences = [
        f"`{one_line(command, 120)}` cannot start without "
        f"{join_limited([m.path for m in missing])}, "
        "which your checkout has and a new worktree lacks",
        f"Put `{json.dumps(setting, ensure_ascii=False)}` in .okstra/project.json, "
        f"and run `okstra resume {shlex.quote(run_id)}`",
    ]
    for one in missing:
        if one.program:
            sentences.append(
                f"If the check looks for {one.program} on your PATH, "
                f"activate {one.path} instead, and start a new run"
            )
        elif not one.is_ignored:
            sentences.append(f"If {one.path} belongs on the branch, commit it and start a new task")
    return ". ".join(sentences)


def _copy_command(missing: Missing) -> str:
    folder = posixpath.dirname(missing.path)
    copy = shlex.join(["cp", "-a", missing.source, folder or "."])
    return f"{shlex.join(['mkdir', '-p', folder])} && {copy}" if folder else copy
