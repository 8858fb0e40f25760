"""`okstra send`: give an agent a follow-up, and print its answer."""

import json
import shlex
import sys

import click

from okstra import api
from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.foreground import drive
from okstra.cli.views.next_commands import as_next, root_flag, with_next
from okstra.cli.views.summary import explanation, has_failed, run_to_type, unchecked_commits
from okstra.contracts import documents
from okstra.contracts.base import OPEN_STATUSES, RunStatus, Status
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.contracts.summary import Summary
from okstra.supervisor.attempt_files import read_answer
from okstra.util.text import printable


@click.command("send", cls=Command)
@click.argument(
    "worker", cls=Argument, help="The id of the agent's job, as `okstra status` shows it."
)
@click.argument("text", cls=Argument, help="What to tell it, or - for stdin.")
@options.run_option
@click.option(
    "--interrupt", is_flag=True, help="End the agent's current attempt, instead of waiting for it."
)
@options.detach
@options.on_finish
@options.json_or_summary
@options.log_format
@options.project_root
def command(
    worker: str,
    text: str,
    run: str | None,
    interrupt: bool,
    detach: bool,
    as_json: bool,
    log_format: str | None,
    project_root: str | None,
) -> int:
    """The agent goes on in its own session, in the same folder and with the same settings.

    Exits 0 if the follow-up completed, 1 if not, and 2 for bad input, with nothing started.

    Examples:
        okstra send coder "Now add a test for it"
    """
    message = documents.read_stream(sys.stdin.buffer, "standard input") if text == "-" else text
    root = options.settled_root(project_root)
    sent = api.send(worker, message, project_root=root, run=run, interrupt=interrupt)
    [worker_id] = sent.added

    def show(snapshot: Snapshot) -> None:
        row = next(row for row in snapshot.workers if row.worker_id == worker_id)
        answer = read_answer(row.result_path) if row.status is Status.COMPLETED else None
        audit = sent.journal.state.jobs[worker_id].audit
        notes = [*(audit.notes if audit else []), *unchecked_commits(snapshot)]
        if as_json:
            own = {"workerId": worker_id, "answer": answer, "notes": notes}
            terminal.emit(json.dumps(snapshot.model_dump(mode="json") | own))
            return
        if answer is not None:
            terminal.emit(printable(answer.rstrip()))
        elif row.status in OPEN_STATUSES and snapshot.status is RunStatus.IN_PROGRESS:
            terminal.emit(_where_to_look(run_to_type(snapshot), row))
        elif row.status in OPEN_STATUSES:
            terminal.say(
                f"okstra: {worker_id} is queued; `okstra resume {run_to_type(snapshot)}` runs it"
            )
        else:
            terminal.say(f"okstra: {printable(explanation(row))}")
        if audit and audit.changed and row.branch:
            notes.insert(0, f"committed as {audit.commit[:12]} on {row.branch}")
        for note in notes:
            terminal.say(f"okstra: {printable(note)}")
        only = f"{run_to_type(snapshot)} --worker {shlex.quote(worker_id)}"
        if has_failed(row):
            terminal.say(*as_next([f"okstra logs {only}"]))
        elif audit and audit.changed and row.branch:
            which = shlex.join([sent.id, "--worker", worker_id]) + root_flag(sent.layout.root)
            terminal.say(*as_next([f"okstra diff {which}"]))

    def amend(summary: Summary) -> None:
        job = sent.journal.state.jobs[worker_id]
        summary.worker_id = worker_id
        summary.notes = [*(job.audit.notes if job.audit else []), *(summary.notes or ())]
        if job.status is Status.COMPLETED:
            summary.answer = read_answer(sent.layout.worker(worker_id, absolute=True).result)
            summary.answer_is_verified = None

    return drive(
        sent, detach=detach, as_json=as_json, log_format=log_format, show=show, amend=amend
    )


def _where_to_look(run: str, row: WorkerRow) -> str:
    only = f"{run} --worker {shlex.quote(row.worker_id)}"
    text = f"{row.worker_id} runs in the background\nAnswer: {row.result_path}"
    return with_next(text, f"okstra wait {run}", f"okstra results {only}")
