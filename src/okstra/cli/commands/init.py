"""`okstra init`: install okstra's skill and hooks for host agents, or remove them."""

import json
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.hosts import install
from okstra.hosts.folders import HOSTS, Host, HostFolder
from okstra.hosts.install import Action, InstallResult
from okstra.journal.project import find_project_root
from okstra.util.errors import BadInput
from okstra.util.text import printable


@click.command("init")
@click.argument("project", required=False)
@click.option("--global", "is_global", is_flag=True, help="For every project of this user.")
@click.option(
    "--host",
    "names",
    type=click.Choice(list(HOSTS)),
    multiple=True,
    help="Repeatable. Default: each host that is found.",
)
@click.option("--remove", is_flag=True, help="Take away what init added, and nothing else.")
@options.as_json
@options.project_root
def command(
    project: str | None,
    is_global: bool,
    names: tuple[str, ...],
    remove: bool,
    as_json: bool,
    project_root: str | None,
) -> int:
    """Teach your coding agents to use okstra.

    Installs a skill for each host agent, and Claude Code's hooks. Exit 1 if a file had to be left
    alone because it cannot be read or written.
    """
    if is_global and project is not None:
        raise BadInput("give PROJECT or --global, not both")
    root = None if is_global else find_project_root(project_root if project is None else project)
    hosts = [HOSTS[name] for name in dict.fromkeys(names or HOSTS)]
    if not (names or remove):
        hosts = _found(hosts, root)
    step = install.remove if remove else install.install
    changes = [change for host in hosts for change in step(HostFolder.of(host, root))]
    failures = [change for change in changes if change.action is Action.FAILED]
    if as_json:
        listed = [change._asdict() for change in changes]
        terminal.emit(json.dumps({"ok": not failures, "changes": listed}, default=str))
    else:
        _print(changes)
    for failure in failures:
        terminal.say(
            f"okstra: {failure.path} was left alone: {failure.message}. "
            "Repair it, and run this again"
        )
    return int(bool(failures))


def _found(hosts: list[Host], root: Path | None) -> list[Host]:
    if found := [host for host in hosts if host.is_found(root)]:
        return found
    raise BadInput(f"none of {', '.join(HOSTS)} was found; name yours with --host")


def _print(changes: list[InstallResult]) -> None:
    lines = [
        f"{change.host:<9}{change.part}  {change.action:<10}{change.path}"
        + (f" ({change.message})" if change.action is Action.KEPT else "")
        for change in changes
        if change.action is not Action.ABSENT
    ]
    terminal.emit(printable("\n".join(lines)) or "There was nothing to remove.")
