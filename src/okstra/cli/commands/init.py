"""`okstra init`: install okstra's skill and hooks for host agents, or remove them."""

import json
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.views.next_commands import as_next
from okstra.hosts import install, post_commit
from okstra.hosts.folders import HOSTS, Host, HostFolder
from okstra.hosts.install import Action, InstallResult
from okstra.journal.project import find_project_root
from okstra.util.errors import BadInput
from okstra.util.text import printable


@click.command("init", cls=Command)
@click.argument(
    "project",
    cls=Argument,
    required=False,
    help="The project's folder. Default: the project that you are in.",
)
@click.option("--global", "is_global", is_flag=True, help="Install for every project of this user.")
@click.option(
    "--host",
    "names",
    type=click.Choice(list(HOSTS)),
    multiple=True,
    metavar="NAME",
    help="The agent CLI to teach. Repeatable. Default: each one that is found.",
)
@click.option(
    "--post-commit",
    "reviews_commits",
    is_flag=True,
    help="Review each commit in the background. Without --host, nothing else is installed.",
)
@click.option("--remove", is_flag=True, help="Take away what init added, and nothing else.")
@options.as_json
@options.project_root
def command(
    project: str | None,
    is_global: bool,
    names: tuple[str, ...],
    reviews_commits: bool,
    remove: bool,
    as_json: bool,
    project_root: str | None,
) -> int:
    """It installs a skill for each agent CLI, and Claude Code's hooks. You do not need it to use
    okstra from your own shell.

    With --post-commit, a git hook has each commit reviewed, and `okstra show` prints the result.
    Your own hook goes on running.

    Exits 1 if a file had to be left alone because it cannot be read or written.

    Examples:
        okstra init
        okstra init --global --host claude
        okstra init --post-commit
    """
    if is_global and project is not None:
        raise BadInput("give PROJECT or --global, not both")
    if is_global and reviews_commits:
        raise BadInput(
            "--post-commit is for one repository; leave out --global, and run it in each"
        )
    root = None if is_global else find_project_root(project_root if project is None else project)
    hosts = [HOSTS[name] for name in dict.fromkeys(names or ([] if reviews_commits else HOSTS))]
    if hosts and not (names or remove):
        hosts = _found(hosts, root)
    step = install.remove if remove else install.install
    changes = [change for host in hosts for change in step(HostFolder.of(host, root))]
    if root and reviews_commits:
        changes.append(post_commit.remove(root) if remove else post_commit.install(root))
    elif root and remove and not names:
        changes += [one for one in [post_commit.remove(root)] if one.action is not Action.ABSENT]
    failures = [change for change in changes if change.action is Action.FAILED]
    if as_json:
        listed = [change._asdict() for change in changes]
        terminal.emit(json.dumps({"ok": not failures, "changes": listed}, default=str))
    else:
        _print(changes)
        if reviews_commits and not (remove or failures):
            terminal.emit(
                "Each commit is now reviewed in the background. Read it with: okstra show"
            )
        if not (remove or failures):
            terminal.emit(*as_next(["okstra doctor"]))
    for failure in failures:
        # A message of several lines has its own advice.
        cause, has_advice, advice = (failure.message or "").partition("\n")
        rest = f"\n{advice}" if has_advice else ". Repair it, and run this again"
        terminal.say(f"okstra: {failure.path} was left alone: {cause}{rest}")
    return int(bool(failures))


def _found(hosts: list[Host], root: Path | None) -> list[Host]:
    if found := [host for host in hosts if host.is_found(root)]:
        return found
    raise BadInput(f"none of {', '.join(HOSTS)} was found; name yours with --host")


def _print(changes: list[InstallResult]) -> None:
    lines = [
        f"{change.host:<9}{change.part}  {change.action:<10}{change.path}"
        + (f" ({change.message})" if change.message and change.action is not Action.FAILED else "")
        for change in changes
        if change.action is not Action.ABSENT
    ]
    terminal.emit(printable("\n".join(lines)) or "There was nothing to remove.")
