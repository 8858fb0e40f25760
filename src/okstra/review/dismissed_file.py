"""Reads and edits `.okstra/dismissed.json`. A file that cannot be read is never written over."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.dismissals import DISMISSED_FILE, MAX_DISMISSALS, Dismissal, DismissedFile
from okstra.contracts.report import Finding, Report
from okstra.contracts.validation import Faults
from okstra.journal.project import make_tasks_dir
from okstra.review.rules.dismissing import id_of, still_open
from okstra.util import files, locks
from okstra.util.errors import BadInput, Fault

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})(?:\s|$)", re.MULTILINE)
_REPAIR = f"Correct the file, or put it back with `git checkout HEAD -- {DISMISSED_FILE}`"


def open_findings(root: Path, report: Report) -> list[Finding]:
    """Return a stored report's findings, less those dismissed since, plus those undone since.

    Findings of every standing are among them. Raises `BadInput` if the file is broken.
    """
    return still_open(report, read_dismissals(root))


def read_dismissals(root: Path) -> list[Dismissal]:
    return _read(root).dismissals


def parse_dismissals(text: str, name: str) -> DismissedFile:
    """Parse the file's text. An entry that was written by hand without an id is given one."""
    if marker := _CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise BadInput(
            f"{name}, line {line}: a merge has left a conflict here. Keep the dismissals that you "
            "want from both sides, delete the lines of <<<<<<<, ======= and >>>>>>>, "
            "and `git add` the file"
        )
    try:
        document = documents.parse_json_object(text, name)
    except BadInput as error:
        cause = str(error).removesuffix(", or write the file as TOML")  # This one must be JSON.
        raise BadInput(f"{cause}. {_REPAIR}") from None
    faults = Faults.of_flaws(document.flaws)
    stored = faults.validate(DismissedFile, document.value).model
    if stored and not faults:
        stored.dismissals = _tidied(stored.dismissals)
        repeated = [id_ for id_, n in Counter(d.id for d in stored.dismissals).items() if n > 1]
        faults += [Fault(f"two dismissals have the id {id_}; keep one") for id_ in repeated]
    if faults or stored is None:
        raise BadInput(f"{name} is not valid. {_REPAIR}", faults)
    return stored


@contextmanager
def editing(root: Path) -> Iterator[list[Dismissal]]:
    """Yield the dismissals under a lock, and save the list if the block has changed it."""
    with locks.locked(make_tasks_dir(root) / "dismissed.lock"):
        stored = _read(root)
        before = list(stored.dismissals)
        yield stored.dismissals
        if len(stored.dismissals) > MAX_DISMISSALS:
            raise BadInput(
                f"{DISMISSED_FILE} may hold {MAX_DISMISSALS:,} dismissals; undo some first"
            )
        if stored.dismissals != before:
            files.write_atomically(root / DISMISSED_FILE, _as_text(stored).encode(), durable=True)


def _read(root: Path) -> DismissedFile:
    path = root / DISMISSED_FILE
    if not os.path.lexists(path):
        return DismissedFile(dismissals=[])
    if path.is_symlink():
        raise BadInput(f"{DISMISSED_FILE} is a symbolic link; put the file itself there")
    return parse_dismissals(documents.read_file(path, regular_only=True), DISMISSED_FILE)


def _tidied(dismissals: list[Dismissal]) -> list[Dismissal]:
    """Complete what was typed by hand, and drop the exact repeats that a merge may leave."""
    taken = {dismissal.id: dismissal for dismissal in dismissals}
    for dismissal in dismissals:
        dismissal.path = dismissal.path and dismissal.path.removeprefix("./")
        dismissal.id = dismissal.id or id_of(dismissal, taken)
        taken[dismissal.id] = dismissal
    return list({dismissal.model_dump_json(): dismissal for dismissal in dismissals}.values())


def _as_text(stored: DismissedFile) -> str:
    """Write the file, sorted by place so that two branches seldom add at the same line."""
    stored.dismissals.sort(key=lambda d: (d.path or "", (d.at and d.at.line) or 0, d.id))
    data = stored.model_dump(mode="json", exclude_defaults=True)
    data = {"schemaVersion": stored.schema_version} | data
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
