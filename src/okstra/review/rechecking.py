"""Has the workers say, on the new code, which of an earlier review's findings are fixed."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

from okstra.contracts.findings import Analysis
from okstra.contracts.report import Finding
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.sarif import read_sarif
from okstra.review.context import ReviewContext
from okstra.review.prompts import bodies
from okstra.review.prompts.bodies import Item
from okstra.review.rules.carrying import (
    EarlierFinding,
    Judgement,
    Scan,
    Testimony,
    judge_by_analysers,
    judge_by_votes,
)
from okstra.review.rules.fix_evidence import Edits
from okstra.review.vote_prompts import VotePrompts
from okstra.review.voting import Ballots, VoteRound
from okstra.supervisor.attempt_files import read_answer
from okstra.util import log
from okstra.util.errors import InvalidAnswer
from okstra.util.text import digest_of
from okstra.workflow.results import read_result


async def recheck(
    ctx: ReviewContext,
    earlier: Sequence[EarlierFinding],
    answered: Mapping[str, Analysis],
    examined: Collection[str],
) -> list[Judgement]:
    """Judge each finding, with the workers that have `answered` on the files `examined`.

    The agents are asked about findings in unchanged files too, since a fix may lie elsewhere.
    """
    if not earlier:
        return []
    paths = {cited.path for each in earlier for cited in each.finding.citations}
    scans = {
        member.worker_id: (
            await _scan(ctx, member.worker_id, paths) if member.worker_id in answered else None
        )
        for member in ctx.spec.roster
        if member.is_analyser
    }
    settled = [judge_by_analysers(each, scans, examined) for each in earlier]
    rest = [each for each, done in zip(earlier, settled, strict=True) if done is None]
    agents = [member.worker_id for member in ctx.spec.roster if not member.is_analyser]
    items = [_as_item(each.finding) for each in rest]
    asked = {agent: items for agent in agents if agent in answered and items}
    ballots = await VoteRound(ctx, {}, [], _RecheckPrompts).run("recheck", asked)
    by_votes = iter(await _judge(ctx, rest, ballots, answered, examined) if rest else ())
    judged = [done or next(by_votes) for done in settled]
    for each, (finding, is_fixed) in zip(earlier, judged, strict=True):
        if is_fixed:
            finding.citations = each.old_citations
    return judged


async def _judge(
    ctx: ReviewContext,
    earlier: Sequence[EarlierFinding],
    ballots: Ballots,
    analyses: Mapping[str, Analysis],
    examined: Collection[str],
) -> list[Judgement]:
    """Weigh the votes in a step, since that reads the diff."""
    agents = sum(not member.is_analyser for member in ctx.spec.roster)

    @cache
    def repeats_its_review(agent: str, path: str) -> bool:
        with log.suppress(InvalidAnswer):
            again = read_analysis(read_answer(ctx.layout.root / path))
            return {f.summary for f in again.findings} <= {
                f.summary for f in analyses[agent].findings
            }
        return False

    def testimony_on(id_: str) -> Testimony:
        unread = [(agent, path) for (of, agent), path in ballots.raw_answers.items() if of == id_]
        repeated = sum(repeats_its_review(*each) for each in unread)
        return Testimony(agents, list(ballots.votes[id_].values()), repeated)

    def judge() -> list[Judgement]:
        files = ctx.spec.change.files if ctx.spec.change else []
        edits = Edits(ctx.diff.patch(file.path) for file in files if file.parts)
        return [
            judge_by_votes(each, testimony_on(each.finding.finding_id), edits, examined)
            for each in earlier
        ]

    votes = {each.finding.finding_id: ballots.votes[each.finding.finding_id] for each in earlier}
    inputs = [votes, sorted(ballots.raw_answers), sorted(examined)]
    return await ctx.kernel.step("judgements", judge, returns=list[Judgement], inputs=inputs)


async def _scan(ctx: ReviewContext, worker: str, paths: Collection[str]) -> Scan:
    """Read an analyser's answer again, for the results that lie outside the changed lines too."""

    def read(answer: str) -> Scan:
        analysis = read_sarif(answer, str(ctx.code))
        results = [
            (finding.rule, cited.path, cited.line)
            for finding in analysis.findings
            for cited in finding.citations
            if cited.path in paths
        ]
        return Scan(results=results, unparsed_files=analysis.unparsed_files)

    # The paths are part of the id, since a resume may leave other findings to judge.
    step_id = f"scan of {worker} in {digest_of(repr(sorted(paths)))[:8]}"
    return await read_result(ctx.kernel, ctx.kernel.jobs[worker], Scan, read, step_id)


def _as_item(finding: Finding) -> Item:
    evidence = list(dict.fromkeys(source.evidence for source in finding.source_items))
    return Item(finding.finding_id, finding.summary, evidence, finding.citations)


class _RecheckPrompts(VotePrompts):
    """Shows each earlier finding with what the change did in its files, and asks if it is fixed."""

    def body(self, items: Sequence[Item]) -> str:
        claims = [self._claim(item) for item in items]
        return bodies.render("recheck", brief=self._brief(items), claims=claims)

    def _claim(self, item: Item) -> str:
        if item.id not in self._claims:
            self._claims[item.id] = bodies.render(
                "earlier_finding", item=item, hunks=self._hunks(item.citations)
            )
            self._without_hunks.add(item.id)  # The fix may be anywhere, so the diff is shown too.
        return self._claims[item.id]
