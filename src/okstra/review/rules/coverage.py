"""Sorts a change's files into examined, excluded and unexamined, by which workers answered."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from okstra.contracts.coverage import ChangedFile, Coverage, SkippedFile
from okstra.contracts.workflow_spec import Change, WorkflowSpec
from okstra.util.text import join_limited, pluralize

_NOT_THEIR_KIND = "the named analysers do not read it"
_FELL_BACK = "no agent CLI is logged in, and the analysers that stood in do not read it"


@dataclass(frozen=True, slots=True)
class Readers:
    """Who was asked to read a change, and what each of them answered for."""

    agents: Mapping[str, Collection[int]]
    """The parts that each agent answered for. One that failed has none."""
    analysers: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The analysers that answered, each with the files that it could not parse."""
    reported: Collection[str] = ()
    """The files that an analyser had a result in, and so has evidently read."""
    is_fallback: bool = False
    """The analysers were not named by the user, and only stand in for agents."""


def judge_coverage(files: Sequence[ChangedFile], readers: Readers) -> Coverage:
    """Sort the files. A file counts as examined only if a worker answered for all of its diff."""
    coverage = Coverage()
    for file in files:
        if file.excluded:
            coverage.excluded.append(SkippedFile(path=file.path, reason=file.excluded))
        elif file.unexamined:
            coverage.unexamined.append(SkippedFile(path=file.path, reason=file.unexamined))
        elif _was_read(file, readers):
            coverage.examined.append(file.path)
        elif readers.agents or file.analysers:
            coverage.unexamined.append(SkippedFile(path=file.path, reason=_failure(file, readers)))
        elif readers.is_fallback:
            coverage.unexamined.append(SkippedFile(path=file.path, reason=_FELL_BACK))
        else:
            coverage.excluded.append(SkippedFile(path=file.path, reason=_NOT_THEIR_KIND))
    return coverage


def planned_coverage(spec: WorkflowSpec, change: Change) -> Coverage:
    """What the coverage will be if every worker answers."""
    parts = range(1, change.part_count + 1)
    readers = Readers(
        agents={member.worker_id: parts for member in spec.roster if not member.is_analyser},
        analysers={member.worker_id: () for member in spec.roster if member.is_analyser},
        is_fallback=spec.roster_is_fallback,
    )
    return judge_coverage(change.files, readers)


def by_reason(files: Sequence[SkippedFile]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for file in files:
        paths.setdefault(file.reason, []).append(file.path)
    return paths


def describe_unexamined(coverage: Coverage) -> str:
    """Say in one sentence how many files were not examined, name the first few, and say why."""
    files = coverage.unexamined
    paths, reasons = [file.path for file in files], by_reason(files)
    were = "was" if len(files) == 1 else "were"
    return (
        f"{pluralize(len(files), 'changed file')} {were} not examined: "
        f"{join_limited(paths, 5)} ({join_limited(reasons, 3, '; ')})"
    )


def _was_read(file: ChangedFile, readers: Readers) -> bool:
    if file.parts and any(set(file.parts).issubset(parts) for parts in readers.agents.values()):
        return True
    answered = (name for name in file.analysers if name in readers.analysers)
    is_parsed = any(file.path not in readers.analysers[name] for name in answered)
    return is_parsed or file.path in readers.reported


def _failure(file: ChangedFile, readers: Readers) -> str:
    if not readers.agents and any(name in readers.analysers for name in file.analysers):
        return "the analysers could not parse it"
    return "no worker that can read it gave an answer"
