"""Has the workers say, on the new code, which of an earlier review's findings are fixed."""

from collections.abc import Collection, Sequence
from functools import cache

from okstra.contracts.report import Finding
from okstra.review.answers.sarif import read_sarif
from okstra.review.build_report import Record
from okstra.review.context import ReviewContext
from okstra.review.prompts import bodies
from okstra.review.prompts.bodies import Item
from okstra.review.rules.carrying import (
    AnalyserScan,
    EarlierFinding,
    Judgement,
    is_rewritten,
    judge_by_analysers,
    judge_by_votes,
    judged_rewritten,
)
from okstra.review.rules.fix_evidence import Edits
from okstra.review.vote_prompts import VotePrompts
from okstra.review.voting import VoteRound
from okstra.util.text import digest_of
from okstra.workflow.results import read_result


async def recheck(
    ctx: ReviewContext, earlier: Sequence[EarlierFinding], record: Record
) -> list[Judgement]:
    """Judge each finding that the new review has not reported again.

    Its analysers settle it if they can. If its code is rewritten, the review itself has looked for
    it. The agents vote on the rest, also in unchanged files, since a fix may lie elsewhere.
    """
    if not earlier:
        return []
    answered = record.analyses
    examined = set(record.coverage.examined if record.coverage else ())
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
    by_agents = await _judge_by_agents(ctx, rest, record, examined) if rest else {}
    judged = [
        done or by_agents[each.finding.finding_id]
        for each, done in zip(earlier, settled, strict=True)
    ]
    for each, (finding, is_fixed) in zip(earlier, judged, strict=True):
        if is_fixed:
            finding.citations = each.old_citations
    return judged


async def _judge_by_agents(
    ctx: ReviewContext, earlier: Sequence[EarlierFinding], record: Record, examined: Collection[str]
) -> dict[str, Judgement]:
    """Judge earlier findings by the new review and by votes.

    The diff is read only inside steps, since a replay has no git.
    """
    by_id = {each.finding.finding_id: each for each in earlier}
    agents = [member.worker_id for member in ctx.spec.roster if not member.is_analyser]
    voters = [agent for agent in agents if agent in record.analyses]
    have_looked = 2 * sum(not record.failed_parts.get(agent) for agent in voters) > len(agents)
    looked_for = [
        f.finding_id for f in ctx.brief.rewritten if have_looked and f.finding_id in by_id
    ]

    @cache
    def edits() -> Edits:
        files = ctx.spec.change.files if ctx.spec.change else []
        return Edits(ctx.diff.patch(file.path) for file in files if file.parts)

    rewritten = await ctx.kernel.step(
        "rewritten",
        lambda: [id_ for id_ in looked_for if is_rewritten(by_id[id_], edits(), examined)],
        returns=list[str],
        inputs=[looked_for, sorted(examined)],
    )
    judged = {id_: judged_rewritten(by_id.pop(id_)) for id_ in rewritten}
    items = [_as_item(each.finding) for each in by_id.values()]
    asked = {agent: items for agent in voters if items}
    ballots = await VoteRound(ctx, {}, [], _RecheckPrompts).run("recheck", asked)
    votes = {id_: list(ballots.votes[id_].values()) for id_ in by_id}

    def weigh() -> dict[str, Judgement]:
        return {id_: judge_by_votes(by_id[id_], votes[id_], len(agents), edits()) for id_ in by_id}

    return judged | await ctx.kernel.step(
        "judgements", weigh, returns=dict[str, Judgement], inputs=votes
    )


async def _scan(ctx: ReviewContext, worker: str, paths: Collection[str]) -> AnalyserScan:
    """Read an analyser's answer again, for the results that lie outside the changed lines too."""

    def read(answer: str) -> AnalyserScan:
        analysis = read_sarif(answer, str(ctx.code))
        results = [
            (finding.rule, cited.path, cited.line)
            for finding in analysis.findings
            for cited in finding.citations
            if cited.path in paths
        ]
        return AnalyserScan(results=results, unparsed_files=analysis.unparsed_files)

    # The paths are part of the id, since a resume may leave other findings to judge.
    step_id = f"scan of {worker} in {digest_of(repr(sorted(paths)))[:8]}"
    return await read_result(ctx.kernel, ctx.kernel.jobs[worker], AnalyserScan, read, step_id)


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
