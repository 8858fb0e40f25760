"""The history of what agents have cost, in `$OKSTRA_HOME/costs/`, which outlives their runs.

Each run has one file, which is only appended to. Anybody who has read a run's journal may save it
at any time and with no lock, because a reader counts only the newest line of each attempt.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from okstra.contracts.base import FORMAT_VERSION, format_time
from okstra.contracts.costs import CostRecord
from okstra.journal.layout import RunLayout
from okstra.journal.project import okstra_home
from okstra.journal.state import Charge, RunState
from okstra.providers.registry import is_analyser
from okstra.util import files
from okstra.util.text import digest_of, join_limited


def history_folder() -> Path:
    return okstra_home() / "costs"


def history_file(layout: RunLayout, state: RunState) -> Path:
    """The name leaves out the project's path, so a moved or copied run is not counted again."""
    created = format_time(state.created_at) if state.created_at else ""
    return history_folder() / f"{created[:10]}-{digest_of(created + layout.run_id)[:16]}.jsonl"


def records_of(layout: RunLayout, charges: Iterable[Charge]) -> list[CostRecord]:
    """Make the lines for these charges. An analyser is no model, so it has none."""
    return [
        CostRecord(
            project_root=str(layout.root),
            run_id=layout.run_id,
            worker_id=charge.worker_id,
            attempt=charge.attempt,
            seq=charge.seq,
            started_at=charge.started_at,
            ended_at=charge.ended_at,
            provider=charge.provider,
            model=charge.model,
            usage=charge.usage,
        )
        for charge in charges
        if not is_analyser(charge.provider, charge.definition)
    ]


def save_costs(layout: RunLayout, state: RunState, *, durable: bool = False) -> None:
    """Append what the history lacks of the run. It blocks, and raises `OSError` if it cannot."""
    unsaved = [charge for charge in state.charges.values() if not charge.is_saved]
    if not (records := records_of(layout, unsaved)):
        return
    path = history_file(layout, state)
    if len(unsaved) == len(state.charges) and path.exists():  # Another process was here before.
        saved = {attempt_key(record): record.seq for record in newest(read_file(path)[0])}
        records = [record for record in records if record.seq > saved.get(attempt_key(record), 0)]
    if records:
        okstra_home().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        files.append_line(path, "\n".join(r.model_dump_json() for r in records).encode())
    if durable:
        files.sync(path)
        files.sync(path.parent)
    for charge in unsaved:
        charge.is_saved = True


def attempt_key(record: CostRecord) -> tuple[str, str, int, str]:
    """Run ids repeat from project to project, and after a prune, so the start is a part of it."""
    return record.run_id, record.worker_id, record.attempt, format_time(record.started_at)


def newest(records: Iterable[CostRecord]) -> list[CostRecord]:
    """Keep one line for each attempt: the first that has its highest `seq`."""
    by_attempt: dict[object, CostRecord] = {}
    for record in records:
        key = attempt_key(record)
        if key not in by_attempt or by_attempt[key].seq < record.seq:
            by_attempt[key] = record
    return list(by_attempt.values())


def history_files(since: datetime | None) -> list[Path]:
    """List the files that may tell of that time. No line is written before its attempt began."""
    try:
        paths = sorted(path for path in history_folder().iterdir() if path.suffix == ".jsonl")
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [path for path in paths if not since or (files.modified_at(path) or since) >= since]


def read_file(path: Path) -> tuple[list[CostRecord], list[str]]:
    """Return the lines that can be read, and a sentence for each kind that cannot."""
    records: list[CostRecord] = []
    unreadable: dict[str, list[str]] = {}
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    for number, line in enumerate(text.split(b"\n"), start=1):
        try:
            records += [_record_in(line)] if line.strip() else []
        except ValueError:
            unreadable.setdefault(_why_unreadable(line), []).append(str(number))
    return records, [
        f"{path}, line {join_limited(numbers)}: {why}" for why, numbers in unreadable.items()
    ]


def _record_in(line: bytes) -> CostRecord:
    record = CostRecord.model_validate_json(line)
    # One amount that is negative, NaN or endless would spoil every total.
    if not all(0 <= (amount or 0) < 2**63 for amount in vars(record.usage).values()):
        raise ValueError("an amount is out of range")
    return record


def _why_unreadable(line: bytes) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        if json.loads(line).get("schemaVersion", FORMAT_VERSION) != FORMAT_VERSION:
            return "written by a newer okstra, and not counted. Upgrade okstra to read it"
    return "damaged, and not counted. Mend or delete the line"
