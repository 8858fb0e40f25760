"""The first pass over a batch: its keys and their types, with `defaults` applied."""

import re
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from okstra.contracts.documents import ParsedDocument
from okstra.contracts.jobs import MAX_JOBS, BatchOptions, Job, JobDefaults
from okstra.contracts.validation import Faults, format_path
from okstra.contracts.workflow_spec import PromptMeta
from okstra.intake.metadata import read_meta, with_meta
from okstra.util import log
from okstra.util.errors import BadInput, Fault
from okstra.util.loose_json import KeyPath
from okstra.util.text import quoted

MAX_REPEATED_BYTES = 256 * 2**20
"""The limit on what each job gets a copy of, as of `defaults`, for all jobs together."""

# A job that gives one of the keys on the left takes none of those on the right from `defaults`.
_OVERRIDES = {
    "command": {"provider", "prompt", "promptPath", "model", "modelExecutionValue", "fallback"}
    | {"network", "sandbox", "mcpServers", "args", "variant", "instructions"},
    "provider": {"command"},
    "prompt": {"promptPath"},
    "promptPath": {"prompt"},
    "model": {"modelExecutionValue"},
    "modelExecutionValue": {"model"},
}


_NO_KEYS = frozenset[str]()


class _SparseJob(Job):
    """A job that stores only the keys that it was given, as a batch may have 100,000 jobs.

    It finds the others on its class. So change a key by assigning to it, and never in place.
    """

    @classmethod
    def of(cls, job: Job) -> Job:
        sparse, state = cls.__new__(cls), job.__getstate__()
        state["__dict__"] = {name: getattr(job, name) for name in job.model_fields_set}
        sparse.__setstate__(state)
        return sparse


for _name, _field in Job.model_fields.items():
    setattr(_SparseJob, _name, _field.get_default(call_default_factory=True))


@dataclass(slots=True)
class JobEntry:
    """One job of a batch after the first pass, with only those of its keys that are valid."""

    job: Job
    label: str
    """The job's name in a fault: its id, or else its position."""
    faulty_keys: Set[str]
    meta: PromptMeta | None = None
    group: str | None = None
    """The id of the job with `forEach` that it was made from, for `item`."""
    item: str | None = None
    is_first: bool = False
    """Whether it is the first job of its group."""

    def __post_init__(self) -> None:
        self.job = _SparseJob.of(self.job)
        self.faulty_keys = self.faulty_keys or _NO_KEYS

    @property
    def has_id(self) -> bool:
        return "workerId" not in self.faulty_keys


def read_shape(
    document: ParsedDocument, source: str, root: Path, faults: Faults
) -> tuple[BatchOptions, list[JobEntry]]:
    raw_options, raw_jobs, jobs_at = _split(document.value, source, faults)
    if len(raw_jobs) > MAX_JOBS:
        raise BadInput(f"{source} has {len(raw_jobs):,} jobs, past the limit of {MAX_JOBS:,}")
    for path, flaw in document.flaws:
        faults.append(_locate(flaw, path, raw_jobs, jobs_at))
    defaults, faulty_defaults = _read_defaults(raw_options, faults)
    if len(to_json(defaults)) * len(raw_jobs) > MAX_REPEATED_BYTES:
        raise BadInput(
            f"{source}: defaults, counted once for each job, are larger than the limit of "
            f"{MAX_REPEATED_BYTES // 2**20} MiB; put a long prompt or command in a file"
        )
    options = faults.validate(BatchOptions, raw_options).model or BatchOptions()
    entries = []
    for position, raw in enumerate(raw_jobs):
        label = _label(raw, position)
        if not isinstance(raw, dict):
            faults.append(Fault('expected an object with "workerId" and "command"', label))
            continue
        raw, meta = with_meta(raw, label, root, faults)
        if meta:  # The metadata may have given the job its id.
            label = _label(raw, position)
        merged = _with_defaults(raw, defaults)
        job, faulty = faults.validate(Job, merged, job=label)
        if faults.is_cut_short:
            raise BadInput.listing(source, faults)
        if job is None:  # It has no usable id, so lend it one to get its other keys checked too.
            job = Faults().validate(Job, merged | {"workerId": "_"}).model or Job(worker_id="_")
        if job.base_on is not None and job.continues is None:
            job.depends_on = list(dict.fromkeys([*job.depends_on, job.base_on]))
            job.worktree = job.worktree or "worktree" not in raw
        entries.append(JobEntry(job, label, faulty | (faulty_defaults - raw.keys()), meta))
    return options, entries


def with_lines(faults: list[Fault], document: ParsedDocument) -> list[Fault]:
    """Add to each fault its line in the file, or else the line of the nearest thing around it."""
    _, raw_jobs, jobs_at = _split(document.value, "", Faults())
    starts = {
        _label(raw, position): KeyPath() if jobs_at is None else (*jobs_at, position)
        for position, raw in enumerate(raw_jobs)
    }

    def with_line(fault: Fault) -> Fault:
        parts = re.findall(r"\[([0-9]+)\]|([^.\[]+)", fault.key or "")
        keys = (int(index) if index else key for index, key in parts)
        path = (*starts.get(fault.job or "", ()), *keys)
        places = (path[:length] for length in range(len(path), -1, -1))
        line = next(filter(None, map(document.lines.get, places)), 1)
        return fault._replace(message=f"{fault.message} (line {line})")

    return list(map(with_line, faults))


def run_of_metadata(document: ParsedDocument, root: Path) -> str | None:
    """Return the run that the batch's prompts were written for. `read_shape` reports any fault."""
    with log.suppress(BadInput):
        jobs = (raw for raw in _split(document.value, "", Faults())[1] if isinstance(raw, dict))
        return next((meta.run_id for raw in jobs if (meta := read_meta(raw, root))), None)
    return None


def _split(
    value: Any, source: str, faults: Faults
) -> tuple[dict[str, Any], list[Any], KeyPath | None]:
    """Split a document into options, jobs, and the path to those jobs (None for a lone job)."""
    if isinstance(value, list):
        value, jobs_at = {"jobs": value}, KeyPath()
    elif not isinstance(value, dict):
        raise BadInput(f'{source}: expected a list of jobs, or an object with "jobs"')
    elif "jobs" not in value and value.keys() & {"workerId", "command", "provider", "metaPath"}:
        return {}, [value], None
    else:
        jobs_at = ("jobs",)
    options = dict(value)
    jobs = options.pop("jobs", None)
    if not jobs or not isinstance(jobs, list):
        found = "no jobs" if not jobs else "something that is not a list"
        expected = "a list of at least one job"
        faults.append(Fault(f"found {found}, expected {expected}", None, "jobs", found, expected))
        for key in [key for key in options if faults.guess(key, ["jobs"])]:
            faults.append(Fault("unknown key", key=format_path((key,)), suggestion="jobs"))
            del options[key]
        jobs = []
    return options, jobs, jobs_at


def _read_defaults(raw_options: dict[str, Any], faults: Faults) -> tuple[dict[str, Any], set[str]]:
    """Take `defaults` out and check it once, so that its faults are not repeated for every job."""
    if not isinstance(raw_options.get("defaults"), dict):
        return {}, set()
    raw = raw_options.pop("defaults")
    faulty = faults.validate(JobDefaults, raw, at=("defaults",)).faulty_keys
    return {key: value for key, value in raw.items() if key not in faulty}, faulty


def _with_defaults(raw: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    if not defaults:
        return raw
    own = {key: value for key, value in raw.items() if value is not None}
    overridden = set().union(*(_OVERRIDES.get(key, ()) for key in own))
    if "command" in own and defaults.get("access") == "shell":
        overridden.add("access")
    elif own.get("access", "shell") != "shell":  # It has no use for the settings of a shell.
        overridden |= {"network", "sandbox"}
    if "continues" in own:  # Its settings come from the job that it continues.
        overridden |= defaults.keys() - {"prompt", "promptPath"}
    merged = {key: value for key, value in defaults.items() if key not in overridden} | own
    if isinstance(own.get("env"), dict) and "env" not in overridden:
        merged["env"] = (defaults.get("env") or {}) | own["env"]
    return merged


def _label(raw: Any, position: int) -> str:
    worker_id = raw.get("workerId") if isinstance(raw, dict) else None
    return (
        quoted(worker_id, 140) if worker_id and isinstance(worker_id, str) else f"#{position + 1}"
    )


def _locate(flaw: str, path: KeyPath, raw_jobs: list[Any], jobs_at: KeyPath | None) -> Fault:
    if jobs_at is None:
        return Fault(flaw, _label(raw_jobs[0], 0), format_path(path))
    within = path[len(jobs_at) :] if path[: len(jobs_at)] == jobs_at else ()
    if within and isinstance(position := within[0], int):
        return Fault(flaw, _label(raw_jobs[position], position), format_path(within[1:]))
    return Fault(flaw, key=format_path(path))
