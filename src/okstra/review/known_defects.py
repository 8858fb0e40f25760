"""Compares a review's findings with the project's dismissals and the last review's findings."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from okstra.contracts.base import Status
from okstra.contracts.convergence import FinalState
from okstra.contracts.findings import Expectation
from okstra.review.build_report import Record
from okstra.review.context import ReviewContext
from okstra.review.earlier_findings import load_earlier
from okstra.review.finding_groups import FindingGroup
from okstra.review.prompts import bodies
from okstra.review.rechecking import recheck
from okstra.review.rules.carrying import EarlierFinding, FindingHistory, Judgement, to_look_for
from okstra.review.rules.recognising import (
    Defect,
    Pair,
    cited_defect,
    dismissed_defect,
    pairs_in_place,
    recognise,
    wordings_of,
)
from okstra.workflow.results import read_result

_MOST_COMPARED = 40
_VERDICT = re.compile(
    r"^[^\w\n]*+pair\W*+([0-9]{1,3})\W++(same|different)\b", re.IGNORECASE | re.MULTILINE
)


async def recall_earlier(ctx: ReviewContext) -> list[EarlierFinding]:
    """Load the last review's open findings, and brief the workers on those to look for again."""
    if ctx.spec.since_last is None:
        return []
    load = partial(load_earlier, ctx.layout.frozen_store)
    earlier = await ctx.kernel.step("earlier", load, returns=list[EarlierFinding], inputs=None)
    ctx.brief = replace(ctx.brief, rewritten=[each.finding for each in to_look_for(earlier)])
    return earlier


async def consult_history(
    ctx: ReviewContext, record: Record, final: FinalState, earlier: Sequence[EarlierFinding]
) -> FindingHistory:
    """Find which findings are dismissed or were found before, and which old ones are fixed."""
    history = FindingHistory()
    dismissals = [dismissed_defect(p) for p in ctx.spec.dismissals if not p.added_by_change]
    if not (dismissals or ctx.spec.since_last):
        return history
    groups = {group.id: group for group in record.groups}
    found = [_of_group(groups[finding.finding_id]) for finding in final.findings]
    history.dismissed = await _recognised(ctx, "dismissed", found, dismissals, record.analyses)
    if ctx.spec.since_last is None:
        return history

    known = list(map(_of_earlier, earlier))
    outvoted = {f.finding_id for f in final.findings if f.classification == "worker-unique"}
    standing = [defect for defect in found if defect.id not in {*outvoted, *history.dismissed}]
    history.dismissed_earlier = await _recognised(ctx, "dismissed earlier", known, dismissals)
    # A finding that is dismissed must not take an open one with it, nor the other way round.
    still_open = [defect for defect in known if defect.id not in history.dismissed_earlier]
    history.found_again = await _recognised(ctx, "found again", standing, still_open)
    aside = {dismissal: id_ for id_, dismissal in history.dismissed_earlier.items()}
    history.found_again |= {id_: aside[d] for id_, d in history.dismissed.items() if d in aside}

    settled = {*history.found_again.values(), *history.dismissed_earlier}
    history.earlier = [
        Judgement(each.finding, is_fixed=False)
        for each in earlier
        if each.finding.finding_id in settled
    ]
    rest = [each for each in earlier if each.finding.finding_id not in settled]
    history.earlier += await recheck(ctx, rest, record)
    return history


async def _recognised(
    ctx: ReviewContext,
    name: str,
    found: Sequence[Defect],
    known: Sequence[Defect],
    judges: Collection[str] = (),
) -> dict[str, str]:
    """Return the known defect that each finding is. The agents among `judges` compare wordings."""
    if not (found and known):
        return {}
    pairs = await ctx.kernel.step(
        f"places of {name}",
        lambda: list(pairs_in_place(found, known)),
        returns=list[Pair],
        inputs=[found, known],
    )
    new, old = ({defect.id: defect for defect in side} for side in (found, known))
    both = ((new[pair.found], old[pair.known]) for pair in pairs)
    unclear = [
        (a, b) for a, b in both if not (a.rule and b.rule) and a.wordings[0] not in b.wordings
    ]
    return recognise(found, pairs, await _compare(ctx, unclear[:_MOST_COMPARED], judges))


async def _compare(
    ctx: ReviewContext, pairs: Sequence[tuple[Defect, Defect]], judges: Collection[str]
) -> dict[tuple[str, str], bool]:
    """Ask whether each pair is one defect. A pair is that only if no agent says otherwise."""
    agents = [m for m in ctx.spec.roster if m.worker_id in judges and not m.is_analyser and pairs]
    body = partial(bodies.render, "compare", pairs=pairs)
    # An answer that cannot be read is not asked for again, since the wordings then decide.
    anything = Expectation(kind="any-exit")
    due = [ctx.job(m, "compare", anything, body, inputs=pairs, suffix="-compare") for m in agents]
    said = Counter[tuple[int, str]]()
    for job in await ctx.run(due) if due else []:
        if job.status is Status.COMPLETED:
            said.update(await read_result(ctx.kernel, job, list[tuple[int, str]], _read_verdicts))
    return {
        (new.id, old.id): not said[number, "different"]
        for number, (new, old) in enumerate(pairs, 1)
        if said[number, "same"] or said[number, "different"]
    }


def _read_verdicts(answer: str) -> list[tuple[int, str]]:
    return sorted({(int(number), word.lower()) for number, word in _VERDICT.findall(answer)})


def _of_group(group: FindingGroup) -> Defect:
    rule = next(filter(None, (claim.finding.rule for claim in group.claims)), None)
    finders = [claim.worker for claim in group.claims]
    return cited_defect(group.id, group.wordings, rule, group.citations, finders)


def _of_earlier(earlier: EarlierFinding) -> Defect:
    """Describe an earlier finding for comparison.

    All that were open get the same finder, so that a new dismissal closes only one of them.
    """
    finding = earlier.finding
    finders = [] if earlier.was_dismissed else ["the last review"]
    return cited_defect(
        finding.finding_id, wordings_of(finding), finding.rule, finding.citations, finders
    )
