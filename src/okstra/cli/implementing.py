"""Starting the task types that change code, or close a change."""

from typing import Any

from okstra.cli import options, run_options
from okstra.implementation.release_request import prepare_handoff, verification_question
from okstra.implementation.request import ImplementationRequest, ValidatedImplementation
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.implementation.sources import RunSelector
from okstra.review.request import ReviewRequest
from okstra.util.text import one_line, pluralize
from okstra.workflow.options import RunOptions


def start(
    delivery: run_options.OutputOptions,
    *,
    task_type: str,
    approved_plan: str | None,
    **choices: Any,
) -> int:
    root = delivery.root
    plan = None if approved_plan is None else options.find_report(approved_plan, str(root))
    if task_type == "implementation":
        task, brief = choices.pop("task"), choices.pop("brief")
        text = None if task is None and brief is None else run_options.read_task(task, brief)
        given = ImplementationRequest(task=text, approved_plan=plan, **choices)
        assigned = ValidatedImplementation(root, given, is_dry=delivery.dry_run)
        if delivery.dry_run:
            return delivery.show(assigned.notes, *_described(assigned))
        return delivery.drive(assigned.admit())
    wanted = RunSelector(choices.pop("source"), choices.pop("task_key"), plan)
    if task_type == "release-handoff":
        return delivery.deliver(prepare_handoff(root, wanted, RunOptions(**choices)))
    question = ReviewRequest(task="", task_key="", task_type="final-verification", **choices)
    return run_options.ask(delivery, verification_question(root, wanted, question))


def _described(assigned: ValidatedImplementation) -> tuple[dict[str, Any], list[str]]:
    goal, roles = assigned.goal, assigned.cast.roles
    lines = [f"implementation in {pluralize(len(goal.units), 'stage')}; nothing was started"]
    for unit in goal.units:
        lines.append(f"  stage {unit.stage}: {one_line(unit.title)}")
        lines.append(f"    may write: {one_line(', '.join(unit.write_paths))}")
        lines += [f"    check: {one_line(command)}" for command in unit.checks]
    lines += [f"  {role}: {', then '.join(casting.routes)}" for role, casting in roles.items()]
    facts = {
        "taskType": "implementation",
        "goal": goal.model_dump(mode="json"),
        "fingerprint": fingerprint(goal),
        "cast": {role: casting.model_dump(mode="json") for role, casting in roles.items()},
    }
    return facts, lines
