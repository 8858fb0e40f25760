"""Checks between jobs, such as duplicate ids and cycles, in a batch and the run that it joins."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from okstra.contracts.batch import PlannedBatch
from okstra.contracts.validation import Faults
from okstra.intake.shape import JobEntry
from okstra.journal.state import RunState
from okstra.util.errors import Fault
from okstra.util.files import real_path
from okstra.util.text import quoted

_DEFAULT_RESULT = re.compile(
    r"/\.okstra/tasks/.+/runs/(?P<type>[^/]+)/worker-results/(?P<id>[^/]+)-(?P=type)-[0-9]+\.md$"
)
_FIX = 'give each "worktree": true, or order them with "dependsOn" or "round"'
_FIX_FOR_GROUP = 'give it "worktree": true, or the batch "concurrency": 1'


def check_relations(entries: list[JobEntry], run: RunState, root: Path, faults: Faults) -> None:
    by_id = _check_ids(entries, run, faults)
    _check_result_paths(entries, run, root, faults)
    by_id |= _check_groups(entries, by_id, run, faults)
    # The jobs of a group all have the same dependencies, so the first stands for the rest.
    for entry in (e for e in entries if e.group is None or e.is_first):
        if entry.job.inputs or entry.job.base_on is not None:
            faults.extend(_hand_over_faults(entry, by_id, run))
        faults.extend(_dependency_faults(entry, by_id, run, faults))
    for cycle in _cycles(by_id):
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
        message = f"dependency cycle: {' -> '.join([*shown, cycle[0]])}; remove one of these links"
        faults.append(Fault(message, by_id[cycle[0]].label, "dependsOn"))


def _as_file_name(name: str) -> str:
    """Normalise a name as the file system would: macOS ignores case and accent encoding."""
    return unicodedata.normalize("NFD", name).casefold() if sys.platform == "darwin" else name


def _check_ids(entries: list[JobEntry], run: RunState, faults: Faults) -> dict[str, JobEntry]:
    in_run = set(map(_as_file_name, run.jobs)) if sys.platform == "darwin" else run.jobs
    in_batch: set[str] = set()
    by_id: dict[str, JobEntry] = {}
    for entry in filter(lambda entry: entry.has_id, entries):
        worker_id = entry.job.worker_id
        if (name := _as_file_name(worker_id)) in in_run or name in in_batch:
            holder = "a worker of this run" if name in in_run else "an earlier job"
            message = f"duplicate id: {holder} already has it; each must be unique in the run"
            faults.append(Fault(message, entry.label, "workerId", quoted(worker_id)))
        elif worker_id in run.groups:
            message = "duplicate id: a group of this run has it; each must be unique in the run"
            faults.append(Fault(message, entry.label, "workerId", quoted(worker_id)))
        in_batch.add(name)
        by_id.setdefault(worker_id, entry)
    agents = {name for name, entry in by_id.items() if entry.job.provider}
    namesakes = filter(None, (run.jobs.get(name.removesuffix("-audit")) for name in by_id))
    agents.update(job.id for job in namesakes if job.plan.command is None)
    for agent in sorted(agents):
        twin = f"{agent}-audit"
        if (twin in by_id or twin in run.jobs) and (culprit := by_id.get(twin) or by_id.get(agent)):
            message = f'the result of "{twin}" would be the audit sidecar of "{agent}"; rename one'
            faults.append(Fault(message, culprit.label, "workerId"))
    return by_id


def _check_groups(
    entries: list[JobEntry], by_id: dict[str, JobEntry], run: RunState, faults: Faults
) -> dict[str, JobEntry]:
    """Return the first job of each group. A group's name is an id like any other."""
    first: dict[str, JobEntry] = {}
    for entry in entries:
        if (name := entry.group) and entry.is_first:
            if any(name in ids for ids in (first, by_id, run.jobs, run.groups)):
                message = "duplicate id: another job already has it; each must be unique in the run"
                faults.append(Fault(message, entry.label, "workerId", quoted(name)))
            first.setdefault(name, entry)
    return first


def _hand_over_faults(
    entry: JobEntry, by_id: dict[str, JobEntry], run: RunState
) -> Iterator[Fault]:
    """Yield the faults of `inputs` and `baseOn`, by which a job takes up the work of others."""
    job, name = entry.job, entry.job.base_on
    if job.inputs and not job.depends_on and "dependsOn" not in entry.faulty_keys:
        yield Fault('name the jobs whose results it takes in "dependsOn"', entry.label, "inputs")
    if name is None:
        return
    other, earlier = by_id.get(name), run.jobs.get(name)
    if job.continues is not None:
        message = "a follow-up goes on from the branch of the job that it continues; leave this out"
    elif not job.worktree:
        message = 'only a job with a worktree can have this; leave out "worktree": false'
    elif name in run.groups or (other and other.group == name):
        message = f"{quoted(name)} is a group of jobs, each with a branch of its own; name one"
    elif (other and not other.job.worktree) or (earlier and not earlier.plan.isolation):
        message = f'{quoted(name)} has no branch; give it "worktree": true'
    else:
        return
    yield Fault(message, entry.label, "baseOn", quoted(name))


def _check_result_paths(entries: list[JobEntry], run: RunState, root: Path, faults: Faults) -> None:
    def identity(path: str) -> str:
        return _as_file_name(os.path.realpath(root / os.path.expanduser(path)))

    if not any(entry.job.result_path for entry in entries):
        return
    writers = {
        identity(job.plan.result_path): quoted(job.id)
        for job in run.jobs.values()
        if job.plan.result_path
    }
    default_writers = {entry.job.worker_id for entry in entries if not entry.job.result_path}
    default_writers.update(job.id for job in run.jobs.values() if not job.plan.result_path)
    for entry in entries:
        if path := entry.job.result_path:
            if (usual := _DEFAULT_RESULT.search(identity(path))) and usual["id"] in default_writers:
                writers[identity(path)] = quoted(usual["id"])
            if (key := identity(path)) in writers:
                message = f"job {writers[key]} also writes {quoted(path)}; give each its own"
                faults.append(Fault(message, entry.label, "resultPath", quoted(path)))
            writers.setdefault(key, entry.label)


def _dependency_faults(
    entry: JobEntry, by_id: dict[str, JobEntry], run: RunState, faults: Faults
) -> Iterator[Fault]:
    for index, name in enumerate(entry.job.depends_on):
        key = "baseOn" if name == entry.job.base_on else f"dependsOn[{index}]"
        if (other := by_id.get(name)) is None:
            if name not in run.jobs and name not in run.groups:
                others = (
                    n
                    for ids in (by_id, run.groups, run.jobs)
                    for n in ids
                    if n != entry.job.worker_id
                )
                message, guess = f"no job is named {quoted(name)}", faults.guess(name, others)
                yield Fault(message, entry.label, key, quoted(name), "a worker id", guess)
        elif other.job.round > entry.job.round and "round" not in entry.faulty_keys:
            message = (
                f"{quoted(name)} is in a later round ({other.job.round}), "
                f"expected one of round {entry.job.round} or earlier"
            )
            yield Fault(message, entry.label, key, quoted(name))


def _cycles(by_id: dict[str, JobEntry]) -> Iterator[list[str]]:
    """Yield the dependency cycles. There is no recursion: a chain may be as long as the batch."""
    finished: set[str] = set()
    reported: set[str] = set()
    for start in by_id:
        trail = {} if start in finished else {start: iter(by_id[start].job.depends_on)}
        while trail:
            name = next(reversed(trail))
            following = next(trail[name], None)
            if following is None:
                finished.add(trail.popitem()[0])
            elif following in trail:
                if name not in reported:
                    names = list(trail)
                    cycle = names[names.index(following) :]
                    reported.update(cycle)
                    yield cycle
            elif following in by_id and following not in finished:
                trail[following] = iter(by_id[following].job.depends_on)


def rival_writers(entries: list[JobEntry], plan: PlannedBatch, root: Path) -> Iterator[Fault]:
    """Yield a fault for each job that could write in a folder at the same time as another."""
    writers = [entry for entry in entries if entry.job.access != "read" and not entry.job.worktree]
    if len(writers) < 2 or plan.concurrency == 1:
        return
    needs = {entry.job.worker_id: entry.job.depends_on for entry in entries}
    members: defaultdict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.group:
            members[entry.group].append(entry.job.worker_id)
    needs |= members
    try:
        turns = {name: turn for turn, name in enumerate(TopologicalSorter(needs).static_order())}
    except CycleError:
        return  # The cycle has been reported as a fault already.
    blamed, first_turns = set(), _first_turns(entries, turns)
    for folder, group in _by_folder(writers, root):
        if len({first_turns[entry.job.worker_id] for entry in group}) == 1:
            continue  # Only one job of a conversation runs at a time.
        if _share_one_slot(group, plan):
            continue
        # They take turns only if each waits for the one before it.
        for first, second in pairwise(sorted(group, key=lambda e: turns[e.job.worker_id])):
            if second.label in blamed:
                continue
            if not _waits_for(second.job.worker_id, first.job.worker_id, needs, turns):
                blamed.add(second.label)
                where = quoted(os.path.relpath(folder, root), 200)
                message = f"it could write in {where} at the same time as job {first.label}; {_FIX}"
                if second.group and second.group == first.group:
                    message = f"its jobs could write in {where} at the same time; {_FIX_FOR_GROUP}"
                yield Fault(message, second.label, "access")


def _first_turns(entries: list[JobEntry], order: dict[str, int]) -> dict[str, str]:
    """Return the earliest job that each one is known to continue, or else the job itself."""
    first: dict[str, str] = {}
    for job in sorted((entry.job for entry in entries), key=lambda job: order[job.worker_id]):
        earlier = job.continues or job.worker_id
        first[job.worker_id] = first.get(earlier, earlier)
    return first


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
