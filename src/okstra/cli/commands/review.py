"""`okstra review`: cross-verify a change, on a frozen copy of the code."""

import os
import shlex
from pathlib import Path
from typing import Any, get_args

import click

from okstra.cli import run_options, terminal
from okstra.cli.command_classes import Command
from okstra.contracts.findings import REVIEW_TASK, QuestionKind
from okstra.git.revisions import find_commit
from okstra.providers.registry import BUILT_IN
from okstra.review.changes import Scope
from okstra.review.request import REVIEW_TASK_KEY
from okstra.tasks.table import task_type_named
from okstra.util import log
from okstra.util.errors import OkstraError
from okstra.util.files import real_path
from okstra.util.text import quoted


class _WithPaths(Command):
    """As for git, the paths after `--` narrow the change. Any other word there is the task."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") + 1 if "--" in args else len(args)
        if magic := [word for word in args[at:] if word.startswith((":!", ":^", ":(", ":/"))]:
            raise click.UsageError(f"{magic[0]} is git's own syntax; use --path or --exclude", ctx)
        paths = [word for word in args[at:] if _is_a_path(word)]
        rest = super().parse_args(ctx, [*args[:at], *(w for w in args[at:] if w not in paths)])
        ctx.params["typed_paths"] = paths
        return rest


def _is_a_path(word: str) -> bool:
    """It may be a glob, or a file that the change deletes."""
    looks_like_one = len(word.split()) == 1 and any(sign in word.rstrip(".") for sign in "/*.")
    return looks_like_one or os.path.lexists(word)


@click.command(
    "review",
    cls=_WithPaths,
    sections={
        "Gating, as in CI": "--fail-on --allow-incomplete --min-workers --baseline",
        "The kind of review": "--type --max-parts --report-writer",
    },
)
@click.option("--staged", is_flag=True, help="Review only what is staged.")
@run_options.once("--base", metavar="REF", help="Review everything since this branch left REF.")
@run_options.once(
    "--commit", metavar="REV", help="Review that one commit, or with --base all up to it."
)
@click.option(
    "--since-last",
    is_flag=True,
    help="Review only what changed since the last review, and carry its findings on.",
)
@run_options.pull_request("Review this GitHub or GitLab request, without checking it out.")
@click.option("--post", is_flag=True, help="Post the review to the pull request.")
@click.option(
    "--path",
    "include",
    metavar="GLOB",
    multiple=True,
    help="Review only the files that match. Repeatable.",
)
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave out the files that match. Repeatable."
)
@run_options.task_type(get_args(QuestionKind))
@run_options.question_options
@click.pass_context
def command(
    context: click.Context,
    /,
    task: str | None,
    brief: str | None,
    max_parts: int,
    staged: bool,
    base: str | None,
    commit: str | None,
    since_last: bool,
    number: int | None,
    post: bool,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    typed_paths: list[str],
    **given: Any,
) -> int:
    """By default it reviews your uncommitted work. The agents examine a frozen copy, so you can go
    on editing. Each works alone, okstra checks the lines that they cite, and they vote on each
    other's findings. With no agent logged in, the installed analysers stand in. TASK is optional,
    and paths after `--` narrow the review.

    Exits 0 once a report is made, and 1 if no worker answered, fewer than --min-workers did, or
    --fail-on is met. With --json it prints the run's snapshot, with `reportDataPath`, and after
    --post also `posted`.

    Examples:
        okstra review
        okstra review --base main -- src/
        okstra review "Look for races" --workers claude,codex
        okstra review --pr 12 --post --fail-on high
    """
    if staged and base is not None:
        raise click.UsageError("give --staged or --base, not both")
    # A bare word may well be a task, even if a folder has that name.
    if task and ("/" in task or "." in task) and os.path.lexists(task):
        typed_paths.append(task)
        task = None
    output = run_options.OutputOptions.taken_from(given)
    if task and (
        flags := _flags_meant_by(task, output.root, has_range=bool(base or commit or number))
    ):
        remark = f"okstra: {quoted(task)} is taken as the agents' task. Did you mean {flags}?"
        terminal.say(remark, as_json=output.log_format == "json")
    choices = run_options.those_that_apply(context, given)
    choices.setdefault("task_key", REVIEW_TASK_KEY)
    choices["task"] = run_options.read_task(task, brief, REVIEW_TASK)
    named = [*include, *(_from_root(output.root, path) for path in typed_paths)]
    choices["scope"] = Scope(
        staged,
        base,
        commit,
        include=named,
        exclude=exclude,
        max_parts=max_parts,
        since_last=since_last,
    )
    if number or post:
        _add_pull_request(choices, output.root, number, post=post)
    return output.start(task_type_named(given["task_type"]).request(**choices))


# These concern only `--type implementation-planning`, for which `okstra plan` is the usual way.
for _option in command.params:
    if isinstance(_option, click.Option) and _option.name in ("planner", "max_repairs"):
        _option.hidden = True


def _flags_meant_by(task: str, root: Path, *, has_range: bool) -> str | None:
    """What a one-word task was meant for, as in `review main` or `--workers claude codex`."""
    if task.partition(":")[0] in BUILT_IN and " " not in task:
        return "to list it in --workers, with commas and no spaces"
    revision = task.partition("..")[0]
    with log.suppress(OkstraError):  # The review itself says what is wrong with the repository.
        if not has_range and len(task.split()) == 1 and find_commit(root, revision):
            return f"`--base {shlex.quote(revision)}` or `--commit {shlex.quote(revision)}`"
    return None


def _add_pull_request(
    choices: dict[str, Any], root: Path, number: int | None, *, post: bool
) -> None:
    from okstra.forge.preparing import prepare_review  # Imported late: it loads an HTTP client.

    scope: Scope = choices["scope"]
    if number and (scope.staged or scope.since_last or (scope.base, scope.commit) != (None, None)):
        raise click.UsageError(
            "--pr reviews the whole request, so it cannot go with --staged, --base, --commit or "
            "--since-last. To post such a review, give --post alone"
        )
    if scope.staged:
        raise click.UsageError("--post cannot go with --staged: no request has uncommitted work")
    if choices["task_type"] == "implementation-planning":
        raise click.UsageError("--pr and --post are for a review, and not for a plan")
    choices["scope"], pull = prepare_review(root, scope, number, terminal.wait, posts=post)
    choices["post_to"] = pull if post else None


def _from_root(root: Path, typed: str) -> str:
    """A path on the command line starts at the current folder, if that is in the project."""
    folder, name = os.path.split(typed)
    if "*" in name and "**" not in typed:  # For git, it matches in the folders below too.
        typed = os.path.join(folder, "**", name)
    here = real_path(Path.cwd())
    return "./" + os.path.relpath((here if here.is_relative_to(root) else root) / typed, root)
