"""The tools that start a task. Each docstring is the description that the host's model reads."""

from pathlib import Path

from okstra.mcp_server import task_arguments as arguments
from okstra.mcp_server.commands import CommandLine
from okstra.mcp_server.run_tools import start
from okstra.util.loose_json import Json


async def run(root: Path, given: arguments.Question) -> Json:
    """Start a search of the whole project for defects or improvements. Agents check each other."""
    command = _with_task("run", given.as_flags("task", "summary"), given.task)
    return await start(root, command, as_summary=given.summary)


async def ask(root: Path, given: arguments.Ask) -> Json:
    """Start answering a question about the project. Agents check each other's claims."""
    return await start(root, _with_task("ask", given.as_flags("question"), given.question))


async def review(root: Path, given: arguments.ReviewChange) -> Json:
    """Start a review of a change, by default the uncommitted work. Agents check each other."""
    return await start(root, _with_task("review", given.as_flags("task"), given.task))


async def plan(root: Path, given: arguments.PlanTask) -> Json:
    """Start writing a verified plan. Put its `openQuestions` to the user; see `answer`."""
    return await start(root, _with_task("plan", given.as_flags("task"), given.task))


async def fix(root: Path, given: arguments.FixFindings) -> Json:
    """Start fixing a review's findings on a new branch, each proved by a test. Then `diff`."""
    return await start(root, CommandLine("fix", given.as_flags("findings"), given.findings or ()))


async def implement(root: Path, given: arguments.Implement) -> Json:
    """Start a change on a new branch, from `task` and `check`, or from a `plan`. Then `diff`."""
    return await start(root, _with_task("implement", given.as_flags("task"), given.task))


async def close(root: Path, given: arguments.Close) -> Json:
    """Start an implementation's final verification, or after that, its pull request text."""
    return await start(root, CommandLine("run", given.as_flags()))


async def workflow(root: Path, given: arguments.Workflow) -> Json:
    """Start a workflow that the user has written in Python."""
    return await start(root, CommandLine("workflow", given.as_flags("function"), [given.function]))


def _with_task(name: str, flags: Json, task: str | None) -> CommandLine:
    """Put the task on stdin, where it can be long and cannot pass for a flag or a path."""
    if task is None:
        return CommandLine(name, flags)
    return CommandLine(name, flags | {"brief": "-"}, stdin=task)
