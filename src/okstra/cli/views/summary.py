"""The summary of a run that `dispatch`, `wait`, `resume` and `status` print."""

import json
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from pydantic import MISSING

from okstra.cli import terminal
from okstra.cli.views.activities import JobName, job_names
from okstra.cli.views.next_commands import after_run, as_next, retry, to_go_on
from okstra.cli.views.posting import posting_lines
from okstra.cli.views.sentences import counts_text
from okstra.contracts.base import OPEN_STATUSES, Reason, RunStatus, Status
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.contracts.summary import Summary
from okstra.journal import projection
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import id_to_type, with_id_to_type
from okstra.journal.state import JobState, RunState
from okstra.observe.summary import fitted
from okstra.util import clock
from okstra.util.errors import BadInput
from okstra.util.text import join_limited, printable

_BIG_RUN = 40
"""Past this many workers, only counts and failures are shown."""
_ROWS_AT_ONCE = 500
_FEW_FAILURES = 5
_MESSAGES_OF_A_GROUP = 3
_MAX_RESULT_CHARACTERS = 20_000


def has_failed(row: WorkerRow) -> bool:
    return row.status not in OPEN_STATUSES and row.status is not Status.COMPLETED


def read_snapshot(journal: JournalReader, *, every_row: bool) -> Snapshot:
    """Read the run's current state. Without `every_row`, it has only the rows that text needs."""
    owned, layout, state = journal.catch_up(), journal.layout, journal.state
    if every_row or len(state.jobs) <= _BIG_RUN:
        return projection.snapshot(layout, state, owned=owned)
    shown = list(_jobs_to_show(state))
    distinct = dict.fromkeys(shown)
    snapshot = projection.snapshot(layout, state, owned=owned, only=distinct)
    rows = dict(zip(distinct, snapshot.workers, strict=True))
    snapshot.workers = [rows[job] for job in shown]
    return snapshot


def _jobs_to_show(state: RunState) -> Iterator[JobState]:
    """Select the jobs of a big run that need a row.

    Text names only the first few of those that ended alike, and counts the rest. So the last of
    these stands for each later one. Jobs that simply wait are not shown at all.
    """
    alike: dict[object, list[JobState]] = defaultdict(list)
    for job in state.jobs.values():
        plan = job.plan
        if job.status is Status.QUEUED and job.reason is None and not plan.isolation:
            continue
        if job.is_open or plan.isolation:
            yield job
            continue
        has_result = job.status is Status.COMPLETED and plan.result_path
        ending = (job.status, job.reason, job.message, job.hold, job.attempt > 0, has_result)
        if len(named := alike[ending]) <= _BIG_RUN:
            named.append(job)
        yield named[-1]


def print_as_json(
    journal: JournalReader, *, only_failed: bool = False, message: str | None = None
) -> Snapshot:
    """Print the run's snapshot a few rows at a time, and return it without its rows."""
    owned, layout, state = journal.catch_up(), journal.layout, journal.state
    snapshot = projection.snapshot(layout, state, owned=owned, only=())
    snapshot.message = message or snapshot.message
    if snapshot.report_data_path and state.workflow and state.workflow.spec.task_type == "ask":
        _add_answer(snapshot, Path(snapshot.report_data_path))
    head, start, tail = snapshot.model_dump_json().rpartition('"workers":[')
    rows = projection.current_rows(layout, state, state.jobs.values(), owned=owned)
    to_json = WorkerRow.__pydantic_serializer__.to_json
    texts = map(to_json, filter(has_failed, rows) if only_failed else rows)
    unwritten = (head + start).encode() + next(texts, b"")
    while some := list(islice(texts, _ROWS_AT_ONCE)):
        if not terminal.write(terminal.STDOUT, unwritten):
            return snapshot
        unwritten = b"," + b",".join(some)
    terminal.write(terminal.STDOUT, unwritten + f"{tail}\n".encode())
    return snapshot


def _add_answer(snapshot: Snapshot, data: Path) -> None:
    # Imported late, here and in `_verdict`: a batch has no report.
    from okstra.contracts.report import Report
    from okstra.contracts.step_files import read_model
    from okstra.review.report.view import ReportView

    try:
        answer = ReportView(read_model(data, Report)).report.answer
    except BadInput as error:
        terminal.say(f"okstra: the answer is left out, as its report cannot be read: {error}")
        return
    if answer:
        snapshot.answer, snapshot.answer_is_verified = answer.text, answer.is_verified


def print_run(journal: JournalReader, *, as_json: bool, halt: str | None = None) -> Snapshot:
    """Read and print a run's outcome. `halt` says why it has stopped, and is on stderr already."""
    if as_json:
        snapshot = print_as_json(journal, message=halt)
        if snapshot.traceback:
            terminal.say(snapshot.traceback.rstrip())
        return snapshot
    snapshot = read_snapshot(journal, every_row=False)
    snapshot.message = None if halt else snapshot.message
    print_outcome(snapshot, journal.state)
    return snapshot


def print_outcome(snapshot: Snapshot, state: RunState) -> None:
    """Print a run's outcome: its verdict if it has a report, or else its rows."""
    if snapshot.traceback:
        terminal.say(snapshot.traceback.rstrip())
    if snapshot.report_data_path and os.path.exists(snapshot.report_data_path):
        terminal.emit(_verdict(snapshot, state, Path(snapshot.report_data_path)))
    else:
        print_snapshot(snapshot, state)


def print_summary(summary: Summary, notes: Iterable[str] = ()) -> None:
    """Print what `--summary` asks for. `notes` are what would otherwise go to stderr."""
    summary.notes = list(dict.fromkeys([*notes, *(summary.notes or ())]))
    terminal.emit(fitted(summary).as_line())


def print_snapshot(snapshot: Snapshot, state: RunState) -> None:
    terminal.emit(_as_text(snapshot, state))


def _verdict(snapshot: Snapshot, state: RunState, data: Path) -> str:
    from okstra.cli.views.after_report import after_report, failed_check_notes, to_read_failed_check
    from okstra.contracts.report import Report
    from okstra.contracts.step_files import read_model
    from okstra.tasks.render import terminal_summary

    lines = [f"Failed: {snapshot.message}"] if snapshot.message else []
    lines += _pauses(snapshot)
    lines += filter(None, [snapshot.on_finish_error])
    lines += posting_lines(snapshot.posted) if snapshot.posted else []
    lines += [f"Note: {printable(note)}" for note in unchecked_commits(snapshot)]
    report = read_model(data, Report)
    lines += _output_paths(snapshot)
    run, layout = run_to_type(snapshot), RunLayout.of_file(data)
    commands = to_go_on(snapshot, state, run)
    if not commands and layout:
        lines += failed_check_notes(report, run)
        commands = to_read_failed_check(report, layout, state, run)
        commands += after_report(layout.root, report)
        has_lost_jobs = snapshot.status is RunStatus.FAILED and state.tally.failed
        if has_lost_jobs and not (report.proven or report.implementation_planning):
            commands.append(retry(run))
    if state.workflow and state.workflow.spec.roster_is_fallback:
        commands = commands or ["okstra doctor"]
    lines += as_next(commands or [f"okstra show {run}"])
    return "\n".join([terminal_summary(report).rstrip(), "", *lines])


def _as_text(snapshot: Snapshot, state: RunState) -> str:
    rows, lines = snapshot.workers, []
    held = {worker_id for pause in snapshot.pauses or () for worker_id in pause.held}
    # One line speaks for the jobs that a limit has held. Only one of them keeps its own words.
    spoken_for = held - {
        next((r.worker_id for r in rows if r.worker_id in held and r.started_at), "")
    }
    if sum(snapshot.counts.values()) > _BIG_RUN:
        # Jobs that failed by themselves say more than those that were held back.
        failed = (row for row in rows if has_failed(row) and row.worker_id not in spoken_for)
        rows = sorted(failed, key=lambda row: row.started_at is None)
    if len(rows) > _BIG_RUN:
        lines.append(f"… and {len(rows) - _BIG_RUN:,} more; --json lists every row")
        rows = rows[:_BIG_RUN]
    lines += _failures(
        [
            row
            for row in snapshot.workers
            if has_failed(row)
            and row.reason is not Reason.INTERRUPTED
            and row.worker_id not in spoken_for
        ]
    )
    lines += [f"The next job {wait}" for wait in snapshot.waits or ()]
    lines += _branches(snapshot)
    if changes := snapshot.unattributed_changes:
        lines.append(f"Changed meanwhile, by an agent or by someone else: {join_limited(changes)}")
    if snapshot.awaits_dispatch:
        lines.append(f"The run waits for you: {_advice(snapshot, snapshot.message or '')}")
    elif snapshot.message:
        lines.append(f"The run has stopped: {_advice(snapshot, snapshot.message)}")
    lines += _pauses(snapshot)
    lines += filter(None, [snapshot.on_finish_error])
    has_stopped_short = snapshot.status is RunStatus.INTERRUPTED and not snapshot.awaits_dispatch
    if snapshot.result is not MISSING:
        lines.append(_result_text(snapshot.result))
    elif not (snapshot.goes_on or has_stopped_short or snapshot.is_unfinished):
        lines += _output_paths(snapshot)
    if snapshot.attach_command:
        lines.append(f"Watch the panes with: {snapshot.attach_command}")
    if snapshot.close_panes_command:
        lines.append(f"Close the kept panes with: {snapshot.close_panes_command}")
    lines += as_next(after_run(snapshot, state, run_to_type(snapshot)))
    names = job_names(state, (row.worker_id for row in rows))
    return "\n".join([_overview(snapshot, rows, names), *map(printable, lines)])


def _failures(rows: list[WorkerRow]) -> list[str]:
    """Explain each failure or, if many have one reason, count them and explain the commonest."""
    by_reason: dict[str, list[WorkerRow]] = {}
    for row in sorted(rows, key=lambda row: row.started_at is None):
        by_reason.setdefault(row.reason or row.status, []).append(row)
    lines: list[str] = []
    for reason, group in by_reason.items():
        if len(group) <= _FEW_FAILURES:
            lines += map(explanation, group)
            continue
        lines.append(f"{len(group):,} jobs, {reason}: {join_limited([r.worker_id for r in group])}")
        commonest = Counter(row.message for row in group).most_common(_MESSAGES_OF_A_GROUP)
        for message, count in commonest:
            first = next(row for row in group if row.message == message)
            lines.append(explanation(first, others=count - 1))
        if rest := len(group) - sum(count for _, count in commonest):
            lines.append(f"… and {rest:,} with other messages")
    return lines


def run_to_type(snapshot: Snapshot) -> str:
    layout = RunLayout.of_team_state(Path(snapshot.team_state_path))
    return id_to_type(layout.root, layout.run_id) if layout else shlex.quote(snapshot.run_id)


def _advice(snapshot: Snapshot, message: str) -> str:
    layout = RunLayout.of_team_state(Path(snapshot.team_state_path))
    return with_id_to_type(message, layout.root, layout.run_id) if layout else message


def _pauses(snapshot: Snapshot) -> list[str]:
    """A line for each usage limit, unless the run's own message has said it."""
    messages = (pause.message for pause in snapshot.pauses or ())
    return [_advice(snapshot, text) for text in messages if text not in (snapshot.message or "")]


def _result_text(result: object) -> str:
    text = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
    if len(text) > _MAX_RESULT_CHARACTERS:
        text = f"{text[:_MAX_RESULT_CHARACTERS]}\n… and more; --json has all of it"
    return f"Result:\n{text}" if "\n" in text else f"Result: {text}"


def _overview(snapshot: Snapshot, rows: list[WorkerRow], names: Mapping[str, JobName]) -> str:
    if not (rows or os.isatty(terminal.STDOUT)):
        status = "paused" if snapshot.paused else snapshot.status
        return f"{snapshot.run_id}  {status}  {counts_text(snapshot)}"
    # Imported late: rich is slow to import, and only a table or colour needs it.
    from okstra.cli.views import table

    tables = [table.worker_table(terminal.STDOUT, rows, clock.now(), names)] if rows else []
    return table.render(terminal.STDOUT, table.headline(snapshot), *tables)


def explanation(row: WorkerRow, *, others: int = 0) -> str:
    """A failed job's message and log. `others` is how many more jobs say the same."""
    alike = f" and {others:,} more" if others else ""
    log = f"\n  log: {_short(row.log_path)}" if row.log_path and row.started_at else ""
    return f"{row.worker_id}{alike}: {row.message}{log}"


def unchecked_commits(snapshot: Snapshot) -> list[str]:
    """Say that follow-ups have committed since an implementation's receipt, and what to run."""
    if not (late := snapshot.unchecked_follow_ups):
        return []
    run = run_to_type(snapshot)
    step = f"`okstra run --type final-verification --from {run}` checks the branch as it is now"
    if snapshot.outcome == "failed":
        step = (
            "run the checks on that work yourself, as `okstra resume` goes on from the stage's "
            "own last commit, and sets later ones aside on a branch"
        )
    receipt = f"the receipt is about {(snapshot.head_commit or '')[:12]}"
    return [f"{receipt}, and no check has seen the work of {join_limited(late)}; {step}"]


def _branches(snapshot: Snapshot) -> list[str]:
    # The jobs of a workflow share branches, which are listed once.
    heads = {row.branch: row.head_commit for row in snapshot.workers if row.head_commit}
    lines = [f"Branch: {branch} at {head[:12]}" for branch, head in heads.items() if branch]
    more = [f"… and {len(lines) - _BIG_RUN:,} more branches"] if len(lines) > _BIG_RUN else []
    return lines[:_BIG_RUN] + more


def _output_paths(snapshot: Snapshot) -> list[str]:
    if data := snapshot.report_data_path:
        stem = printable(_short(data)).removesuffix("data.json")
        return [f"Report: {stem}md", f"        {stem}html"]
    folder = f"{snapshot.run_dir}/worker-results/"
    results = [row.result_path for row in snapshot.workers if row.status is Status.COMPLETED]
    places = dict.fromkeys(folder if path.startswith(folder) else path for path in results)
    return [f"Results: {join_limited(list(map(_short, places)), 5)}"] if places else []


def _short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))
