"""Expanding each job that has `forEach` into a group of jobs, one for each item.

The journal stores the expanded jobs, so a resume never looks at the glob or the file again.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from okstra.contracts import documents
from okstra.contracts.jobs import ITEM, MAX_JOBS, ForEach, Job
from okstra.contracts.validation import Faults
from okstra.intake import items as sources
from okstra.intake.shape import MAX_REPEATED_BYTES, JobEntry
from okstra.providers.placeholders import fill_item
from okstra.util.errors import BadInput, Fault
from okstra.util.files import real_path
from okstra.util.text import digest_of, pluralize, quoted

_PATH_KEYS = ("cwd", "promptPath", "resultPath")
_TEXT_KEYS = ("role", "provider", "model", "modelExecutionValue", "args", "env")
_NOT_IN_A_NAME = re.compile(r"\W+")
_GROUP_BYTES, _ITEM_BYTES = 64, 40
"""How much of a member's id is the group's name, and how much the end of its item."""
_FAULTS_PER_KEY = 5


def expand(entries: list[JobEntry], root: Path, faults: Faults) -> list[JobEntry]:
    """Replace each entry that has `forEach` by its members. One with a fault stays as it is."""
    items_by_position = _all_items(entries, root, faults)
    expanded: list[JobEntry] = []
    for position, entry in enumerate(entries):
        items = items_by_position.get(position)
        members = list(_members(entry, items, root, faults)) if items else []
        for first in members[:1]:
            first.is_first = True
        expanded += members or [entry]
    return expanded


def _all_items(entries: list[JobEntry], root: Path, faults: Faults) -> dict[int, list[str]]:
    """Find the items of every entry first, so that a batch past a limit is refused quickly."""
    found: dict[int, list[str]] = {}
    count, size = sum(entry.job.for_each is None for entry in entries), 0
    for position, entry in enumerate(entries):
        if entry.job.for_each is None or entry.faulty_keys:
            continue
        try:
            items = _items_of(entry.job.for_each, root)
            if (count := count + len(items)) > MAX_JOBS:
                raise sources.too_many(f"with these {pluralize(len(items), 'item')}, the file")
            template = entry.job.model_dump_json(exclude_unset=True, exclude={"for_each"})
            template += _prompt_to_fill(entry.job, root)
            check_size(size := size + size_for(template, items))
            found[position] = items
        except BadInput as error:
            faults.append(Fault(str(error), entry.label, "forEach"))
            if count > MAX_JOBS or size > MAX_REPEATED_BYTES:
                return {}
    return found


def _prompt_to_fill(job: Job, root: Path) -> str:
    """Return the text of the job's prompt file, if each member gets a copy with its item in it."""
    if job.prompt_path is None:
        return ""
    try:
        text = documents.read_file(root / os.path.expanduser(job.prompt_path), regular_only=True)
    except BadInput:  # Planning reads it again, for each item if need be, and reports the fault.
        return ""
    return text if ITEM in text else ""


def size_for(text: str, items: list[str]) -> int:
    """The length of all the copies of `text` that are filled with these items."""
    return len(text) * len(items) + text.count(ITEM) * sum(map(len, items))


def check_size(size: int) -> None:
    if size > MAX_REPEATED_BYTES:
        raise BadInput(
            "counted once for each item, the jobs are larger than the limit of "
            f"{MAX_REPEATED_BYTES // 2**20} MiB; name a file in the prompt instead of quoting it"
        )


def _items_of(wanted: ForEach, root: Path) -> list[str]:
    if len(wanted.model_fields_set) != 1:
        raise BadInput('give exactly one of "glob", "items" and "lines"')
    if wanted.glob is not None:
        return sources.files_matching(wanted.glob, root)
    if wanted.lines is not None:
        items = sources.lines_of_file(root / os.path.expanduser(wanted.lines))
    elif not (items := wanted.items or []):
        raise BadInput('"items" is empty, so there is nothing to run')
    for number, item in enumerate(items, 1):
        if "\0" in item:
            raise BadInput(f"item {number} holds a NUL character, which no argument can")
        if len(item.encode()) > sources.MAX_ITEM_BYTES:
            limit = sources.MAX_ITEM_BYTES
            raise BadInput(f"item {number} is longer than the limit of {limit:,} bytes")
    return items


def _members(entry: JobEntry, items: list[str], root: Path, faults: Faults) -> Iterator[JobEntry]:
    group = entry.job.worker_id
    shared = entry.job.model_dump(exclude_unset=True, exclude={"for_each"})
    varying = [key for key in (*_PATH_KEYS, *_TEXT_KEYS) if ITEM in str(shared.get(key))]
    try:
        command_for = fill_item(entry.job.command) if entry.job.command else None
    except BadInput as error:
        faults.append(Fault(str(error), entry.label, "command"))
        return
    for item, worker_id in zip(items, member_ids(group, items), strict=True):
        own = {key: _filled(shared[key], item) for key in varying} | {"workerId": worker_id}
        if command_for:
            own["command"] = command_for(item)
        if key := next((k for k in _PATH_KEYS if _escapes(shared, own, k, root)), None):
            message = f"the item {quoted(item, 200)} leads out of the folder that this names"
            faults.append(Fault(message, entry.label, key))
            continue
        job, faulty = faults.validate(Job, shared | own, job=entry.label)
        if job:
            yield JobEntry(job, f'"{worker_id}"', faulty, entry.meta, group, item)


def member_ids(group: str, items: Iterable[str]) -> Iterator[str]:
    """Name each job after its item, so that it keeps its id when other items come or go.

    The digest tells apart items that differ only in case, in punctuation or in what is cut off.
    """
    stem = group.encode()[:_GROUP_BYTES].decode(errors="ignore")
    seen: Counter[str] = Counter()
    for item in items:
        words = _NOT_IN_A_NAME.sub("-", item[-4 * _ITEM_BYTES :]).encode()[-_ITEM_BYTES:]
        parts = (stem, words.decode(errors="ignore").strip("-"), digest_of(f"{group}/{item}")[:6])
        name = "-".join(filter(None, parts))
        seen[folded := name.casefold()] += 1
        yield name if seen[folded] == 1 else f"{name}.{seen[folded]}"


def _filled(value: Any, item: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(part, item) for key, part in value.items()}
    if isinstance(value, list):
        return [_filled(part, item) for part in value]
    return value.replace(ITEM, item)


def _escapes(shared: dict[str, Any], own: dict[str, Any], key: str, root: Path) -> bool:
    """Whether an item takes a path out of the folder that the user wrote ahead of `{item}`."""
    if key not in own:
        return False
    fixed = os.path.dirname(shared[key].partition(ITEM)[0])
    folder, path = (
        real_path(os.path.normpath(root / os.path.expanduser(text))) for text in (fixed, own[key])
    )
    if not path.is_relative_to(folder):
        return True
    # A result in .git could be a hook, and one in .okstra a setting or another run's journal.
    reached = {part.casefold() for part in path.relative_to(folder).parts}
    return not reached.isdisjoint({".git", ".okstra"})


def once_for_each_group(faults: Iterable[Fault], entries: list[JobEntry]) -> list[Fault]:
    """Give members' faults to the job that the user wrote, and keep only a few of each kind."""
    written = {entry.label: quoted(entry.group, 140) for entry in entries if entry.group}
    groups = set(written.values())
    kept: list[Fault] = []
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for fault in dict.fromkeys(f._replace(job=written.get(f.job or "", f.job)) for f in faults):
        counts[fault.job, fault.key] += fault.job in groups
        if counts[fault.job, fault.key] <= _FAULTS_PER_KEY:
            kept.append(fault)
    return kept + [
        Fault(f"{pluralize(count - _FAULTS_PER_KEY, 'more item')} with such a fault", job, key)
        for (job, key), count in counts.items()
        if count > _FAULTS_PER_KEY
    ]
