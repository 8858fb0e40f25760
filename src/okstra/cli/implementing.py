"""Starting the task types that change code, or close a change."""

from typing import Any

from okstra.cli import options, run_options
from okstra.implementation.release_request import prepare_handoff, verification_question
from okstra.implementation.request import Assigned, Assignment
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.implementation.sources import Wanted
from okstra.review.request import Question
from okstra.util.text import counted, one_line
from okstra.workflow.options import Manner


def start(
    delivery: run_options.Delivery, *, task_type: str, approved_plan: str | None, **choices: Any
) -> int:
    root = delivery.root
    plan = None if approved_plan is None else options.find_report(approved_plan, str(root))
    if task_type == "implementation":
        task, brief = choices.pop("task"), choices.pop("brief")
        text = None if task is None and brief is None else run_options.read_task(task, brief)
        given = Assignment(task=text, approved_plan=plan, **choices)
        assigned = Assigned(root, given, is_dry=delivery.dry_run)
        if delivery.dry_run:
            return delivery.show(assigned.notes, *_described(assigned))
        return delivery.drive(assigned.admit())
    wanted = Wanted(choices.pop("source"), choices.pop("task_key"), plan)
    if task_type == "release-handoff":
        return delivery.deliver(prepare_handoff(root, wanted, Manner(**choices)))
    question = Question(task="", task_key="", task_type="final-verification", **choices)
    return run_options.ask(delivery, verification_question(root, wanted, question))


def _described(assigned: Assigned) -> tuple[dict[str, Any], list[str]]:
    goal, roles = assigned.goal, assigned.cast.roles
    lines = [f"implementation in {counted(len(goal.units), 'stage')}; nothing was started"]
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
