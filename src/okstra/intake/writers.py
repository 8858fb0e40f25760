"""The check for jobs that could write in one folder at the same time."""

import os
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from okstra.contracts.batch import PlannedBatch
from okstra.intake.shape import JobEntry
from okstra.util.errors import Fault
from okstra.util.files import real_path
from okstra.util.text import quoted

_FIX = 'give each "worktree": true, or order them with "dependsOn" or "round"'


def rival_writers(entries: list[JobEntry], plan: PlannedBatch, root: Path) -> Iterator[Fault]:
    writers = [entry for entry in entries if entry.job.access == "write" and not entry.job.worktree]
    if len(writers) < 2 or plan.concurrency == 1:
        return
    needs = {entry.job.worker_id: entry.job.depends_on for entry in entries}
    try:
        turns = {name: turn for turn, name in enumerate(TopologicalSorter(needs).static_order())}
    except CycleError:
        return  # The cycle has been reported as a fault already.
    blamed = set()
    for folder, group in _by_folder(writers, root):
        # They take turns only if each waits for the one before it.
        for first, second in pairwise(sorted(group, key=lambda e: turns[e.job.worker_id])):
            if second.label in blamed or _share_one_slot(group, plan):
                continue
            if not _waits_for(second.job.worker_id, first.job.worker_id, needs, turns):
                blamed.add(second.label)
                where = quoted(os.path.relpath(folder, root), 200)
                message = f"it could write in {where} at the same time as job {first.label}; {_FIX}"
                yield Fault(message, second.label, "access")


def _by_folder(writers: list[JobEntry], root: Path) -> Iterator[tuple[Path, list[JobEntry]]]:
    """Yield, for each round and folder, the jobs that write there or in a folder above it."""
    at: defaultdict[tuple[int, Path], list[JobEntry]] = defaultdict(list)
    for entry in writers:
        folder = real_path(root / os.path.expanduser(entry.job.cwd))
        at[entry.job.round, folder].append(entry)
    for number, folder in at:
        places = (*reversed(folder.parents), folder)
        yield folder, [entry for place in places for entry in at.get((number, place), [])]


def _share_one_slot(group: list[JobEntry], plan: PlannedBatch) -> bool:
    provider = group[0].job.provider
    return plan.limits.get(provider or "") == 1 and all(
        entry.job.provider == provider and not entry.job.fallback for entry in group
    )


def _waits_for(
    later: str, earlier: str, needs: dict[str, list[str]], turns: dict[str, int]
) -> bool:
    seen, waiting = {later}, [later]
    while waiting and earlier not in seen:
        between = {name for name in needs.get(waiting.pop(), []) if turns[name] >= turns[earlier]}
        waiting += between - seen
        seen |= between
    return earlier in seen
