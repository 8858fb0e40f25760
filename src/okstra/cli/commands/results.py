"""`okstra results`: print the results of a run's jobs, in order."""

import json
import os
from collections.abc import Iterator

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.contracts.base import FORMAT_VERSION
from okstra.journal.file import JournalReader
from okstra.journal.project import find_project_root, find_run, id_to_type
from okstra.observe.results import JobOutput, outputs_of
from okstra.util.text import one_line, pluralize, quoted, spelled_out

_MISSING_NAMED = 10


@click.command("results", cls=Command)
@options.run_argument
@options.workers
@options.as_json
@options.project_root
def command(
    run: str | None, workers: tuple[str, ...], as_json: bool, project_root: str | None
) -> int:
    """Each result has a heading, unless --worker names a single job. A job with no result is named
    on stderr, with the reason.

    Exits 0 whatever the jobs' statuses are, with one exception: without --json, it exits 1 if that
    single job has no result. With --json it prints `results`, a list of `workerId`, `item`,
    `status` and `text`.

    Examples:
        okstra results
        okstra results --worker merge > summary.md
    """
    missing: list[JobOutput] = []
    with JournalReader(find_run(find_project_root(project_root), run)) as journal:
        outputs = outputs_of(journal, workers)
        run_id = journal.layout.run_id
        is_bare = len(workers) == 1 and workers[0] not in journal.state.groups
        if as_json:
            pieces = _as_json(outputs, run_id)
        else:
            pieces = _as_text(outputs, missing, is_bare=is_bare)
            pieces = map(spelled_out, pieces) if os.isatty(terminal.STDOUT) else pieces
        if not all(terminal.write(terminal.STDOUT, piece) for piece in pieces):
            return 0
    for output in missing[:_MISSING_NAMED]:
        terminal.say(f"okstra: {_name(output)} has no result: {one_line(output.missing or '')}")
    if missing:
        terminal.say(
            f"okstra: {pluralize(len(missing), 'result')} missing; "
            f"see `okstra status {id_to_type(journal.layout.root, run_id)}`"
        )
    # With no heading to say so, a script could not tell a missing result from an empty one.
    return int(is_bare and bool(missing))


def _name(output: JobOutput) -> str:
    return output.worker_id + ("" if output.item is None else f" {quoted(output.item, 300)}")


def _as_text(
    outputs: Iterator[JobOutput], missing: list[JobOutput], *, is_bare: bool
) -> Iterator[str]:
    for position, output in enumerate(outputs):
        if output.missing:
            missing.append(output)
        if is_bare:
            yield from output.text
            continue
        gap, last = "\n" if position else "", "\n"
        yield f"{gap}==> {_name(output)} <==\n"
        if output.missing:
            yield f"[no result: {one_line(output.missing)}]\n"
        for last in output.text:
            yield last
        if not last.endswith("\n"):
            yield "\n"


def _as_json(outputs: Iterator[JobOutput], run_id: str) -> Iterator[str]:
    """Write the object a piece at a time, since the results may be larger than the memory."""
    yield json.dumps({"schemaVersion": FORMAT_VERSION, "runId": run_id})[:-1] + ', "results": ['
    for position, output in enumerate(outputs):
        head = {"workerId": output.worker_id, "item": output.item, "status": output.status}
        comma = ", " if position else ""
        if output.missing:
            yield comma + json.dumps(head | {"text": None, "missing": output.missing})
            continue
        yield f'{comma}{json.dumps(head)[:-1]}, "text": "'
        yield from (json.dumps(piece)[1:-1] for piece in output.text)
        yield '"}'
    yield "]}\n"
