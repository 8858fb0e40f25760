"""`okstra doctor`: check whether okstra can work on this machine and in this project."""

import json

import click

from okstra.cli import options, terminal
from okstra.journal.project import find_project_root
from okstra.upkeep.doctor import PHASES, diagnose
from okstra.upkeep.doctor_checks import CheckResult
from okstra.util.text import pluralize, printable


@click.command("doctor")
@click.option("--phase", type=click.Choice(PHASES), help="Also require what this task type needs.")
@options.as_json
@options.project_root
def command(phase: str | None, as_json: bool, project_root: str | None) -> int:
    """Check git, tmux, the providers, the config and the host's sandbox.

    It costs no tokens. Exit 1 only if something needed fails; what is optional is a warning.
    """
    checks = diagnose(find_project_root(project_root), phase)
    is_ready = all(check.status != "failure" for check in checks)
    if as_json:
        listed = [check._asdict() for check in checks]
        terminal.emit(json.dumps({"ok": is_ready, "phase": phase, "checks": listed}))
    else:
        terminal.emit(printable(_as_text(checks)))
    return int(not is_ready)


def _as_text(checks: list[CheckResult]) -> str:
    width, lines = max(len(check.name) for check in checks), []
    for check in checks:
        label = f"{check.status:<7}  {check.name:<{width}}  "
        text = f"{check.detail}\nfix: {check.fix}" if check.fix else check.detail
        lines.append(label + text.replace("\n", "\n" + " " * len(label)))
    grades = [check.status for check in checks]
    tally = ", ".join(pluralize(grades.count(grade), grade) for grade in ("failure", "warning"))
    return "\n".join([*lines, "", tally])
