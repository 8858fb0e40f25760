"""The conformance gate: reads what a stage's script printed, and decides if the stage may go on."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from okstra.contracts.base import format_time
from okstra.contracts.conformance import (
    EntryWaiver,
    Exemption,
    ManifestEntry,
    QaOverall,
    StageQaResult,
)
from okstra.contracts.goal import StageGoal
from okstra.contracts.receipt import ConformanceStatus, ConformanceVerdict
from okstra.planning.rules.surfaces import Surface, surfaces_of_paths
from okstra.util.text import join_limited, one_line, printable

_NEEDS_CONFORMANCE = ("external-interface", "stored-data")

# A failure counts with words after it too. A pass must be the whole line.
_MARKER = re.compile(r"QA-RESULT:\s*(PASS$|FAIL)")
_REQUIREMENT = re.compile(r"REQ\s+(\S+?)\s*:\s*(PASS\b|FAIL)")
# Both forms have a Q. A script may print millions of other lines, which this passes over.
_LINE_WITH_Q = re.compile(r"(?<![^\r\n])[^\r\nQ]*+Q[^\r\n]*+")
_CHARACTER_SET = "\x1b(B"  # `tput sgr0` prints this before its colour code.


class UnreadableResult(NamedTuple):
    """A result file that exists but cannot be read, with the reason."""

    reason: str


def entry_for(
    unit: StageGoal, *, task_key: str, changed_paths: Iterable[str], declared_at: datetime
) -> ManifestEntry:
    entry = ManifestEntry(
        stage_key=f"{task_key}-stage-{unit.stage}",
        script=unit.conformance_script,
        changed_paths=list(changed_paths),
    )
    if unit.exemption is not None:
        entry.exemption = Exemption(reason=unit.exemption, declared_at=format_time(declared_at))
    if unit.waiver is not None:
        entry.waiver = EntryWaiver.model_validate(unit.waiver.model_dump(mode="json"))
    return entry


def read_qa_output(output: str, exit_code: int | None) -> StageQaResult:
    """Read a conformance script's output. `exit_code` is None if the script was stopped."""
    markers: set[str] = set()
    requirements: dict[str, str] = {}
    for raw in _LINE_WITH_Q.finditer(output):
        line = printable(raw[0].replace(_CHARACTER_SET, "")).strip().removeprefix("\ufeff")
        if marker := _MARKER.match(line):
            markers.add(marker[1])
        elif (said := _REQUIREMENT.match(line)) and requirements.get(said[1]) != "FAIL":
            requirements[said[1]] = said[2]
    passed = exit_code == 0 and "FAIL" not in {*markers, *requirements.values()}
    overall: QaOverall = "MISSING" if not markers else "PASS" if passed else "FAIL"
    message = "the script did not run to its end" if exit_code is None else None
    return StageQaResult(
        overall=overall, requirements=requirements, exit_code=exit_code, message=message
    )


def decide(
    entry: ManifestEntry, result: StageQaResult | UnreadableResult | None
) -> ConformanceVerdict:
    """Decide one stage's gate. `result` is None if its script never ran."""
    status, message = _status_and_reason(entry, result)
    return ConformanceVerdict(
        stage_key=entry.stage_key,
        status=status,
        ok=status != "BLOCKING",
        conditional=status == "WAIVED",
        message="; ".join([message, *_invalid_exceptions(entry)]),
    )


def _status_and_reason(
    entry: ManifestEntry, result: StageQaResult | UnreadableResult | None
) -> tuple[ConformanceStatus, str]:
    if (exemption := entry.exemption) and not (exemption.missing_keys or _touched_surfaces(entry)):
        return "EXEMPT", one_line(f"exempt: {exemption.reason}")
    if (waiver := entry.waiver) and not waiver.missing_keys:
        return "WAIVED", one_line(f"waived by {waiver.acknowledged_by}: {waiver.reason}")
    if result is None:
        return "BLOCKING", f"the script never ran: there is no {entry.result_name}"
    if isinstance(result, UnreadableResult):
        return "BLOCKING", f"{entry.result_name} is unreadable: {result.reason}"
    if causes := list(_causes_of_failure(result)):
        return "BLOCKING", "; ".join(causes)
    return "PASS", "the script ran and said PASS"


def _causes_of_failure(result: StageQaResult) -> Iterator[str]:
    if result.overall == "MISSING":
        yield "the result is MISSING: the script printed no QA-RESULT marker"
    if result.overall == "FAIL":
        yield "the result is FAIL"
    if result.failed_requirements:
        yield f"FAIL for {join_limited(result.failed_requirements)}"
    if result.exit_code:
        yield f"the script exited {result.exit_code}"
    if result.message and result.overall != "PASS":
        yield one_line(result.message)


def _invalid_exceptions(entry: ManifestEntry) -> Iterator[str]:
    """Explain why an exemption or a waiver does not count."""
    for name, excuse in (("exemption", entry.exemption), ("waiver", entry.waiver)):
        if excuse and excuse.missing_keys:
            yield f"the {name} does not count, since it lacks {join_limited(excuse.missing_keys)}"
    if entry.exemption and (surfaces := _touched_surfaces(entry)):
        touched = join_limited([f"{surface.trigger} ({surface.kind})" for surface in surfaces])
        yield f"the exemption does not hold, since the diff touches {touched}"


def _touched_surfaces(entry: ManifestEntry) -> list[Surface]:
    surfaces = surfaces_of_paths(path.replace("\\", "/") for path in entry.changed_paths)
    return [surface for surface in surfaces if surface.kind in _NEEDS_CONFORMANCE]
