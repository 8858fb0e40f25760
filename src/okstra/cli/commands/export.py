"""`okstra export`: send a run's spans to an OpenTelemetry collector."""

import json

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import with_next
from okstra.contracts.base import RunStatus
from okstra.journal.project import find_project_root, find_run, id_to_type
from okstra.upkeep.exporting import export_run
from okstra.util.errors import BadInput
from okstra.util.text import pluralize, printable

_INSTALL = "for okstra[otel], run pip install '.[otel]' in a clone of okstra"


@click.command("export", cls=Command)
@options.run_argument
@click.option("-f", "--follow", is_flag=True, help="Send each span as it ends, until the run does.")
@options.as_json
@options.project_root
def command(run: str | None, follow: bool, as_json: bool, project_root: str | None) -> int:
    """The run, each round and each attempt is a span. The `OTEL_*` variables, such as
    `OTEL_EXPORTER_OTLP_ENDPOINT`, say where they go. No prompt, answer or command is sent.

    Examples:
        okstra export
        okstra export --follow
    """
    try:
        from okstra.upkeep.otlp import Collector
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("google", "opentelemetry", "requests"):
            raise
        raise BadInput(f"`okstra export` needs the OpenTelemetry SDK; {_INSTALL}") from None
    layout, collector = find_run(find_project_root(project_root), run), Collector()
    trace_id, status = export_run(layout, collector.send, follow=follow)
    if as_json:
        facts = {"runId": layout.run_id, "status": status, "traceId": trace_id}
        sent = {"spans": collector.sent, "endpoint": collector.address}
        terminal.emit(json.dumps({"ok": True, **facts, **sent}))
        return 0
    name = id_to_type(layout.root, layout.run_id)
    next_step = with_next(f"The run is {status}.", f"okstra status {name}")
    if status is RunStatus.IN_PROGRESS:
        next_step = with_next(
            "The run goes on, so some spans have not ended.", f"okstra export --follow {name}"
        )
    amount = pluralize(collector.sent, "span")
    terminal.emit(printable(f"Sent {amount} to {collector.address}, as trace {trace_id}."))
    terminal.emit(printable(next_step))
    return 0
