"""A run's summary, and pages of its rows, logs, results and findings.

Those that read files must be called in a thread.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

from anyio import from_thread

from okstra.contracts.base import LEVELS, Status
from okstra.contracts.events import Event
from okstra.contracts.report import Finding, Report
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.contracts.step_files import read_model
from okstra.contracts.summary import Summary
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout, beside
from okstra.journal.projection import current_snapshot
from okstra.mcp_server import arguments, replies
from okstra.mcp_server.report_arguments import Findings
from okstra.observe.endings import Endings, with_endings
from okstra.observe.logs import OutputLines, read_logs
from okstra.observe.results import JobOutput, outputs_of
from okstra.observe.summary import fitted
from okstra.render.excerpts import place
from okstra.tasks.summary import read_summary, read_whole_summary, run_arguments
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json
from okstra.util.text import pluralize, printable, quoted

_MOST_URGENT_FIRST = (
    *(Status.ERROR, Status.TIMEOUT, Status.CANCELLED, Status.NOT_RUN),
    *(Status.IN_PROGRESS, Status.QUEUED, Status.COMPLETED),
)
_ROW_FIELDS = {
    *("worker_id", "status", "reason", "message", "attempt", "provider", "exit_code"),
    *("item", "branch", "paused_until", "usage", "result_path", "log_path"),
}
_RUN_KEYS = ("runId", "status", "paused", "createdAt", "outcome", "gateResult")
_FINDING_FIELDS = {
    *("finding_id", "summary", "severity", "standing", "supporters", "opponents"),
    *("citations_flagged", "baseline_status"),
}
_BULKY_EVENT_FIELDS = {"schema_version", "batch", "inquiry", "job", "value"}
_SHARED_RESULT_BYTES, _LABEL_BYTES = 2_000, 1_500
"""Together they fit an entry of a page, so that nothing cuts the text again."""


def rows(seen: Snapshot, paging: arguments.Paged, more: Json) -> Json:
    left_out: Json = {"workers": True, "schema_version": True, "pauses": {"__all__": {"held"}}}
    head = seen.model_dump(mode="json", exclude=left_out, exclude_none=True)
    ranked = sorted(seen.workers, key=lambda row: _MOST_URGENT_FIRST.index(row.status))
    return replies.page(
        head | more,
        "workers",
        map(_row, ranked[paging.offset :]),
        total=len(ranked),
        offset=paging.offset,
        limit=paging.limit,
    )


def _row(row: WorkerRow) -> Json:
    return row.model_dump(mode="json", include=_ROW_FIELDS, exclude_none=True)


def logs(layout: RunLayout, given: arguments.Logs) -> Json:
    """Return a page of a run's logs. They may be gigabytes, so only that page is held in memory."""
    kept: deque[tuple[Event | OutputLines, str]] = deque(maxlen=given.limit)
    total = 0
    for source in _log_sources(layout, given):
        lines = source.lines if isinstance(source, OutputLines) else [""]
        if given.offset is None:
            wanted = lines[-given.limit :]
        else:
            first = given.offset - total
            wanted = lines[max(first, 0) : max(first + given.limit, 0)]
        kept.extend((source, line) for line in wanted)
        total += len(lines)
    head = {"runId": layout.run_id, "eventsPath": str(layout.journal)}
    entries = [_log_entry(source, line) for source, line in kept]
    if given.offset is None:
        return replies.last_page(head, "entries", entries, total=total)
    return replies.page(
        head, "entries", entries, total=total, offset=given.offset, limit=given.limit
    )


def _log_sources(layout: RunLayout, given: arguments.Logs) -> Iterator[Event | OutputLines]:
    levels = LEVELS[LEVELS.index(given.level) :]
    with JournalReader(layout) as journal:
        for source in read_logs(journal, given.workers, follow=False, with_output="info" in levels):
            if isinstance(source, OutputLines):
                from_thread.check_cancelled()
                yield source
            elif source and source.level in levels:
                yield source


def _log_entry(source: Event | OutputLines, line: str) -> Json:
    if isinstance(source, OutputLines):
        return {"event": "output", "workerId": source.worker_id, "text": printable(line)}
    return source.model_dump(mode="json", exclude=_BULKY_EVENT_FIELDS, exclude_none=True)


def runs(listing: Json, paging: arguments.Paged) -> Json:
    brief = [{key: run[key] for key in _RUN_KEYS if run.get(key)} for run in listing["runs"]]
    return replies.list_page(listing | {"runs": brief}, "runs", paging.offset, paging.limit)


def summary(journal: JournalReader, notes: Iterable[str] = (), **own: object) -> Json:
    """Return what `--summary` prints, with `own` as more of its fields."""
    return _as_json(fitted(_adding(read_summary(journal), notes, **own)))


def summary_with_endings(
    journal: JournalReader, endings: Endings, notes: Iterable[str], timed_out: bool
) -> Json:
    seen = _adding(read_whole_summary(journal), notes, timed_out=timed_out)
    return _as_json(with_endings(seen, endings, run_arguments(journal.layout)))


def _adding(seen: Summary, notes: Iterable[str], **own: object) -> Summary:
    seen.notes = list(dict.fromkeys([*notes, *(seen.notes or ())]))
    return seen.model_copy(update=own)


def _as_json(seen: Summary) -> Json:
    return seen.model_dump(mode="json", exclude_none=True)


def results(layout: RunLayout, given: arguments.Results) -> Json:
    """Return a page of results. They may be gigabytes, so each is read only as far as is shown."""
    with JournalReader(layout) as journal:
        outputs = list(outputs_of(journal, given.workers))
    head, total = {"runId": layout.run_id}, len(outputs)
    wanted = outputs[given.offset : given.offset + given.limit]
    if len(wanted) == 1:
        entry = _result(wanted[0], given.text_offset, replies.TEXT_BYTES)
        position = replies.position(total, given.offset, 1)
        return head | position | {"results": [entry]}
    if given.text_offset:
        raise BadInput("textOffset: this is for one result; name its job alone in workers")
    entries = (_result(output, 0, _SHARED_RESULT_BYTES) for output in wanted)
    return replies.page(
        head, "results", entries, total=total, offset=given.offset, limit=given.limit
    )


def _result(output: JobOutput, start: int, max_bytes: int) -> Json:
    about = {"workerId": output.worker_id, "item": output.item, "status": output.status}
    if output.missing:
        return replies.clipped(about | {"text": None, "missing": output.missing}, _LABEL_BYTES)
    text, skip = "", start
    for piece in output.text:
        from_thread.check_cancelled()
        text, skip = text + piece[skip:], max(skip - len(piece), 0)
        if len(text) > max_bytes:
            break
    shown = replies.start_of(text, max_bytes)
    rest = {"nextTextOffset": start + len(shown)} if shown != text else {}
    return replies.clipped(about, _LABEL_BYTES) | {"text": shown} | rest


def findings(layout: RunLayout, given: Findings) -> Json:
    report, data = _read_report(layout), layout.report_data
    head = {
        "runId": layout.run_id,
        "reportPath": str(beside(data, "md")),
        "reportDataPath": str(data),
    }
    if given.finding is not None:
        return replies.whole(head | {"finding": _named(report, given.finding)})
    verdict = report.model_dump(
        mode="json",
        include={"verdict_card", "debrief", "error_analysis", "improvement_discovery"},
        exclude_none=True,
    )
    return replies.page(
        head | verdict | {"counts": Counter(finding.standing for finding in report.findings)},
        "findings",
        map(_in_brief, report.findings[given.offset :]),
        total=len(report.findings),
        offset=given.offset,
        limit=given.limit,
    )


def _read_report(layout: RunLayout) -> Report:
    if layout.report_data.exists():
        return read_model(layout.report_data, Report)
    with JournalReader(layout) as journal:
        status = current_snapshot(journal).status
        why = f"it is {status}" if journal.state.workflow else "read each row's resultPath"
    raise BadInput(f"{layout.run_id} has no report: {why}")


def _named(report: Report, finding_id: str) -> Json:
    for finding in report.findings:
        if finding.finding_id == finding_id:
            return finding.model_dump(mode="json", exclude_none=True)
    known = pluralize(len(report.findings), "finding")
    raise BadInput(f"finding: none of the report's {known} is named {quoted(finding_id)}")


def _in_brief(finding: Finding) -> Json:
    brief = finding.model_dump(mode="json", include=_FINDING_FIELDS, exclude_none=True)
    return brief | {"citations": [place(citation) for citation in finding.citations]}
