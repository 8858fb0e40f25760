"""The command line of `okstra-<cli>-exec.sh`, which runs one worker outside any run."""

import signal
import sys
from pathlib import Path

import click

from okstra.contracts.batch import PlannedJob
from okstra.contracts.fields import MAX_AMOUNT
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS, Access
from okstra.hosts.lone_worker import LoneWorker
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.supervisor.worker_env import refuse_if_too_deep
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.text import one_line, printable


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("prompt_path", type=click.Path(path_type=Path))
@click.argument("model", default="")
@click.argument("role", default="")
@click.option("--access", type=click.Choice(["read", "write"]), default="read", show_default=True)
@click.option(
    "--timeout",
    type=click.IntRange(1, MAX_AMOUNT),
    default=DEFAULT_TIMEOUT_SECONDS,
    show_default=True,
    metavar="S",
)
@click.pass_context
def command(
    ctx: click.Context, prompt_path: Path, model: str, role: str, access: Access, timeout: int
) -> None:
    """Run one worker in this folder, and print its answer.

    Beside a prompt x.md it writes x.log and x.status.json. An empty MODEL is the CLI's default.
    """
    role = one_line(role) or "worker"
    job = PlannedJob(
        worker_id=f"{ctx.obj}-{role}",
        role=role,
        model=model or None,
        access=access,
        timeout_seconds=timeout,
    )
    ctx.exit(_run(ctx.obj, job, prompt_path))


def _run(cli: str, job: PlannedJob, prompt: Path) -> int:
    try:
        refuse_if_too_deep()
        if sys.stdout is None:
            raise BadInput("standard output is closed, so the answer would be lost")
        worker = LoneWorker(cli, job, _current_folder(), prompt, _say)
        signum = run_until_interrupted(lambda: worker.run(sys.stdout.fileno()))
    except BadInput as error:
        return _fail(2, str(error))
    except OSError as error:
        return _fail(1, describe_os_error(error))
    if (failure := worker.failure) is None:
        return 0
    code = 128 + signum if signum else 1
    return _fail(code, f"{failure.reason}: {failure.message}. The log is {worker.log}")


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise BadInput("the current folder has been deleted") from None


def _say(message: str) -> None:
    click.echo(printable(f"okstra: {message}"), err=True)


def _fail(code: int, message: str) -> int:
    _say(message)
    return code


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, we could not wait for a child.
    cli, *arguments = sys.argv[1:]
    command.main(arguments, prog_name=f"okstra-{cli}-exec.sh", obj=cli)
