"""`okstra doctor`: check whether okstra can work on this machine and in this project."""

import json

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import with_next
from okstra.journal.project import find_project_root
from okstra.upkeep.doctor import PHASES, diagnose
from okstra.upkeep.doctor_checks import CheckResult
from okstra.util.text import pluralize, printable


@click.command("doctor", cls=Command)
@click.option(
    "--phase",
    type=click.Choice(PHASES),
    metavar="TYPE",
    help="Also require what this type of task needs.",
)
@click.option(
    "--live", is_flag=True, help="Also run one tiny job on each agent, which costs a few tokens."
)
@click.option("--workers", metavar="A,B:MODEL", help="With --live, try only these agents.")
@options.as_json
@options.project_root
def command(
    phase: str | None, live: bool, workers: str | None, as_json: bool, project_root: str | None
) -> int:
    """It checks git, tmux, each provider, the config and the host's sandbox. Without --live it
    costs no tokens.

    Exits 1 only if something that is needed fails. What is optional is a warning.

    Examples:
        okstra doctor
        okstra doctor --live --workers claude
    """
    if workers is not None and not live:
        raise click.UsageError("--workers needs --live")
    root = find_project_root(project_root)
    checks, default_workers, agents = diagnose(root, phase)
    if live:
        from okstra.cli.live_check import try_providers  # Imported late: it loads the supervisor.

        named = [name.strip() for name in (workers or "").split(",") if name.strip()]
        checks += try_providers(root, named or agents)
    is_ready = all(check.status != "failure" for check in checks)
    if as_json:
        listed = [check._asdict() for check in checks]
        facts = {
            "ok": is_ready,
            "phase": phase,
            "defaultWorkers": default_workers,
            "checks": listed,
        }
        terminal.emit(json.dumps(facts))
    else:
        verdict, step = _conclusion(checks, has_workers=bool(default_workers))
        terminal.emit(with_next(printable(f"{_as_text(checks)}. {verdict}"), step))
    return int(not is_ready)


def _conclusion(checks: list[CheckResult], *, has_workers: bool) -> tuple[str, str]:
    """Say whether the warnings matter, and name the command that follows."""
    blocking = [
        check.name
        for check in checks
        if check.status == "failure"
        or (check.status == "warning" and check.name in ("git", "repository", "workers"))
    ]
    if blocking or not has_workers:
        names = ", ".join(dict.fromkeys(blocking or ["workers"]))
        return f"Apply the fix shown for {names}, and check again.", "okstra doctor"
    return "You are ready to review.", "okstra review"


def _as_text(checks: list[CheckResult]) -> str:
    width, lines = max(len(check.name) for check in checks), []
    for check in checks:
        label = f"{check.status:<7}  {check.name:<{width}}  "
        text = f"{check.detail}\nfix: {check.fix}" if check.fix else check.detail
        lines.append(label + text.replace("\n", "\n" + " " * len(label)))
    grades = [check.status for check in checks]
    tally = ", ".join(pluralize(grades.count(grade), grade) for grade in ("failure", "warning"))
    return "\n".join([*lines, "", tally])
