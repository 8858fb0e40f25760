"""Making a run's summary from its totals, and cutting that down to its limit in bytes."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

from pydantic import MISSING

from okstra.contracts.base import Reason, RunStatus, Status
from okstra.contracts.summary import MAX_SUMMARY_BYTES, FailureGroup, Need, Summary
from okstra.journal.tally import FIRST_OF_A_GROUP
from okstra.observe.totals import Totals
from okstra.util.text import printable

T = TypeVar("T")

_LEVELS = 24
"""The steps from a bare summary to a full one."""
LAST_RESORT = "okstra status --all --summary"
"""The next command if the real one is too long, as with a run id of a thousand bytes."""


def summarise(totals: Totals, run: str) -> Summary:
    """The summary before `fitted` cuts it. `run` is the arguments that name the run."""
    seen = totals.snapshot
    needs, command = _next_step(totals, run)
    limits = [pause.message for pause in seen.pauses or ()]
    notes = [message for message in limits if message not in (seen.message or "")]
    notes += [f"the next job {wait}" for wait in seen.waits or ()]
    if seen.on_finish_error:
        notes.insert(0, seen.on_finish_error)
    if late := seen.unchecked_follow_ups:
        notes.append(f"no check has seen the commits of these follow-ups: {', '.join(late)}")
    if changed := seen.unattributed_changes:
        notes.append(f"changed meanwhile, by an agent or by someone else: {', '.join(changed)}")
    notes += totals.warnings
    has_results = seen.counts[Status.COMPLETED] and not seen.report_data_path
    return Summary(
        run_id=seen.run_id,
        status=seen.status,
        paused=seen.paused,
        needs=needs,
        message=seen.message,
        counts=seen.counts,
        usage=seen.usage,
        failures=totals.failures,
        gate_result=seen.gate_result,
        outcome=seen.outcome,
        branch=seen.branch,
        result=None if seen.result is MISSING else _as_text(seen.result),
        notes=notes,
        results_dir=f"{seen.run_dir}/worker-results" if has_results else None,
        next=command,
    )


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _next_step(totals: Totals, run: str) -> tuple[Need | None, str]:
    """What the run needs, and a command that runs as it stands, with nothing to fill in."""
    seen, resume = totals.snapshot, f"okstra resume {run}"
    if seen.status is RunStatus.IN_PROGRESS and not seen.paused:
        return None, f"okstra wait {run} --summary"
    if seen.awaits_dispatch and totals.prepared_jobs:
        jobs = shlex.quote(totals.prepared_jobs)
        return "dispatch", f"okstra dispatch {jobs} --run {run} --summary"
    if seen.awaits_dispatch:
        return "dispatch", f"okstra status {run}"
    if seen.paused or seen.status is RunStatus.INTERRUPTED:
        return "resume", f"{resume} --summary"
    if seen.status is RunStatus.CANCELLED:
        return None, f"okstra status {run}"
    if held := [pause for pause in seen.pauses or () if pause.held]:
        return "limit", f"{resume}{' --when-ready' * any(p.until for p in held)} --summary"
    if seen.status is RunStatus.COMPLETED:
        only = f" --worker={totals.merging_job}" if totals.merging_job else ""
        if not any(seen.counts.values()) or seen.result is not MISSING:
            return None, f"okstra status {run}"
        return "report" if totals.awaits_report else None, f"okstra results {run}{only}"
    if any(group.reason is Reason.BUDGET for group in totals.failures):
        return "budget", f"okstra status {run} --failed"  # The amount is the user's to choose.
    if seen.is_unfinished:
        return "resume", f"{resume} --summary"
    if totals.failures:
        return None, f"{resume} --retry-failed --summary"
    return None, f"okstra status {run}"


def fits(line: str) -> bool:
    return len(line.encode()) < MAX_SUMMARY_BYTES  # One byte is for the newline.


def fitted(summary: Summary) -> Summary:
    """The fullest form of `summary` that fits. `ended` and `cursor` are the caller's to limit."""
    groups = len(summary.failures)
    # The count of each reason says most for its bytes, so groups are the last to go.
    cutters = chain(
        (_Cutter(level / _LEVELS, groups) for level in range(_LEVELS, 0, -1)),
        (_Cutter(0, fewer) for fewer in range(groups, -1, -1)),
    )
    for cutter in cutters:
        if fits((cut := cutter.apply(summary)).as_line()):
            return cut
    return _Cutter(0, 0).apply(summary.model_copy(update={"next": LAST_RESORT}))


def cut_to_bytes(text: str, most: int) -> str:
    """The longest start of `text` that takes at most `most` bytes inside a JSON string."""
    size = 0
    for at, char in enumerate(text):
        size += 2 if char in '"\\\n\t' else len(char.encode())
        if size > most:
            return text[:at]
    return text


class _Cutter:
    """Cuts each part of a summary to a share of its full size, and counts what it takes away.

    Prose is cut short. A name or a path would be of no use then, so it is whole or left out.
    """

    def __init__(self, share: float, groups: int) -> None:
        self._share, self._groups, self._omitted = share, groups, Counter[str]()

    def apply(self, full: Summary) -> Summary:
        self._omitted.update(full.omitted or {})
        findings = [
            found.model_copy(
                update={
                    "title": self._text(found.title, 240, least=80),
                    "place": self._whole("places", found.place, 400),
                }
            )
            for found in self._first("findings", full.findings, 8)
        ]
        questions = [
            asked.model_copy(update={"question": self._text(asked.question, 500, least=80)})
            for asked in self._first("openQuestions", full.open_questions, 8)
        ]
        groups = full.failures[: self._groups]
        self._omitted["failures"] += len(full.failures) - len(groups)
        parts = {
            "message": self._text(full.message, 900),
            "failures": list(map(self._group, groups)),
            "verdict": self._text(full.verdict, 900),
            "findings": None if full.findings is None else findings,
            "caveats": self._texts("caveats", full.caveats),
            "answer": self._text(full.answer, 1600),
            "open_questions": questions or None,
            "branch": self._whole("branch", full.branch, 1200),
            "result": self._text(full.result, 1600),
            "cancelled": full.cancelled and self._first("cancelled", full.cancelled, 20),
            "notes": self._texts("notes", full.notes),
            "report_path": self._whole("reportPath", full.report_path, 600),
            "results_dir": self._whole("resultsDir", full.results_dir, 400),
        }
        return full.model_copy(update=parts | {"omitted": dict(+self._omitted) or None})

    def _group(self, group: FailureGroup) -> FailureGroup:
        # `count` already says how many more there are than `workers` names.
        named = (group.workers or [])[: round(FIRST_OF_A_GROUP * self._share)]
        message = self._text(group.message, 400)
        return group.model_copy(update={"workers": named or None, "message": message})

    def _first(self, key: str, items: Sequence[T] | None, most: int) -> list[T]:
        kept = list((items or ())[: max(round(most * self._share), self._share > 0)])
        self._omitted[key] += len(items or ()) - len(kept)
        return kept

    def _texts(self, key: str, texts: Sequence[str] | None) -> list[str | None] | None:
        return [self._text(text, 400, least=80) for text in self._first(key, texts, 6)] or None

    def _text(self, text: str | None, most: int, *, least: int = 0) -> str | None:
        if text is None:
            return None
        text, room = printable(text), max(least, round(most * self._share))
        if (kept := cut_to_bytes(text, room if room >= 24 else 0)) == text:
            return text
        self._omitted["characters"] += len(text) - len(kept)
        return f"{kept}…" if kept else None

    def _whole(self, key: str, name: str | None, most: int) -> str | None:
        if name is None or len(name.encode()) <= most * self._share:
            return name
        self._omitted[key] += 1
        return None
