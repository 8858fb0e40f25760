"""The last steps of a run with `--lang`: translate the report in parts, check, and try again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import Any

from okstra.contracts.base import Model, Status
from okstra.contracts.findings import Expectation
from okstra.contracts.report import Report
from okstra.contracts.translation import TRANSLATOR_DUTY, Translation
from okstra.contracts.workflow_spec import RosterMember
from okstra.render.i18n import english_of
from okstra.review.build_report import count_in_translators
from okstra.review.context import Job, ReviewContext
from okstra.review.duties import part_suffix
from okstra.review.prompts.bodies import render
from okstra.translation import rules
from okstra.translation.answers import read_translations
from okstra.util import clock
from okstra.util.text import one_line
from okstra.workflow.context import Context
from okstra.workflow.results import read_result

_NEEDED_AFTERWARDS = ("translation", "cost", "speed", "time", "status", "duty.translate")
"""The fixed strings that the translator's own jobs may bring into the report."""


class _Checked(Model):
    """The translations that passed their checks, and why the others failed, by original text."""

    passed: dict[str, str]
    faults: dict[str, str]


class _RecordingTable(dict[str, str]):
    """A table of translations that records each passage which a layout looks up and it lacks."""

    def get(self, key: str, default: Any = None) -> str:
        return self.setdefault(key, key)


async def translate(
    kernel: Context, report: Report, language: str, show: Callable[[Report], object]
) -> None:
    """Give the report its translation. `show` lays a report out in every way that people read.

    What fails is asked for once more: of the next agent, if the first gave nothing usable.
    """

    async def still_due(step_id: str, done: Mapping[str, str]) -> list[list[str]]:
        return await kernel.step(
            step_id,
            lambda: rules.in_parts(_passages_lacking(done, report, show)),
            returns=list[list[str]],
            # The prose is no input, because `okstra answer` changes it after the run has ended.
            inputs=kernel.generation,
        )

    parts = await still_due("passages to translate", {})
    if agents := _translators(kernel):
        with closing(ReviewContext(kernel)) as ctx:
            first = await _TranslationRound(ctx, agents[0], language).run(parts)
            # A layout goes by the length of its text, so it may now need a string that it did not.
            parts = await still_due("passages to translate again", first.passed)
            agent = agents[1] if len(agents) > 1 and not first.passed else agents[0]
            checked = await _TranslationRound(ctx, agent, language, first).run(parts)
        checked.passed = first.passed | checked.passed
    else:
        faults = {passage: "no agent answered" for part in parts for passage in part}
        checked = _Checked(passed={}, faults=faults)
    report.meta.report_language = language
    report.translation = Translation(
        language=language,
        passages=checked.passed,
        untranslated=len(checked.faults),
        fault=next(iter(checked.faults.values()), None),
    )
    ended_at = await kernel.step(
        "end of the translation", clock.now, returns=datetime, inputs=kernel.generation
    )
    count_in_translators(kernel, report, ended_at)


def _passages_lacking(
    done: Mapping[str, str], report: Report, show: Callable[[Report], object]
) -> list[str]:
    asked = _RecordingTable(done)
    recording = Translation.model_construct(language=report.meta.report_language, passages=asked)
    show(report.model_copy(update={"translation": recording}))
    needed = dict.fromkeys([*asked, *english_of(_NEEDED_AFTERWARDS)])
    return [passage for passage in needed if passage not in done and rules.has_words(passage)]


def _translators(kernel: Context) -> list[RosterMember]:
    """The run's agents, without those whose every job has failed."""
    jobs = kernel.jobs.values()
    asked = {(job.provider, job.plan.model) for job in jobs}
    failing = asked - {(j.provider, j.plan.model) for j in jobs if j.status is Status.COMPLETED}
    return [agent for agent in kernel.spec.agents if (agent.provider, agent.model) not in failing]


class _TranslationRound:
    """One agent's try at some passages. With `earlier`, it is told why that try was refused."""

    def __init__(
        self,
        ctx: ReviewContext,
        agent: RosterMember,
        language: str,
        earlier: _Checked | None = None,
    ) -> None:
        self._ctx, self._agent, self._language, self._earlier = ctx, agent, language, earlier

    async def run(self, parts: Sequence[list[str]]) -> _Checked:
        due = [self._job(part, part_suffix(n, len(parts))) for n, part in enumerate(parts, 1)]
        checked = _Checked(passed={}, faults={})
        for part, job in zip(parts, await self._ctx.run(due), strict=True):
            if job.status is Status.COMPLETED:
                own = await read_result(self._ctx.kernel, job, _Checked, partial(_check, part))
                checked.passed |= own.passed
                checked.faults |= own.faults
            else:
                why = one_line(f"the translator failed: {job.message or job.status}")
                checked.faults |= dict.fromkeys(part, why)
        return checked

    def _job(self, part: list[str], suffix: str) -> Job:
        passages, earlier = _numbered(part), self._earlier
        refused = earlier.faults if earlier else {}
        faults = {n: refused[text] for n, text in passages.items() if text in refused}
        body = partial(
            render, "translate", language=self._language, passages=passages, faults=faults
        )
        suffix = f"-translate{'-again' if earlier else ''}{suffix}"
        expects = Expectation(kind="translation")
        return self._ctx.job(
            self._agent, TRANSLATOR_DUTY, expects, body, inputs=part, suffix=suffix
        )


def _numbered(part: list[str]) -> dict[str, str]:
    return {str(number): passage for number, passage in enumerate(part, 1)}


def _check(part: list[str], answer: str) -> _Checked:
    texts, checked = read_translations(answer), _Checked(passed={}, faults={})
    if rules.is_an_echo(part, list(texts.values())):
        return _Checked(passed={}, faults=dict.fromkeys(part, "it came back untranslated"))
    for number, original in _numbered(part).items():
        text = rules.tidied(original, texts.get(number, ""))
        if fault := rules.fault_of(original, text):
            checked.faults[original] = fault
        else:
            checked.passed[original] = text
    return checked
