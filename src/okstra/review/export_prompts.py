"""Writes the prompts of `okstra run` to files, for a lead agent that takes the steps itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from okstra.contracts.convergence import WorkState
from okstra.contracts.findings import Expectation
from okstra.contracts.workflow_spec import PromptMeta, RosterMember
from okstra.intake.config import MergedConfig
from okstra.intake.job_conventions import JobConventions
from okstra.intake.metadata import meta_path_of
from okstra.journal.layout import RunLayout, stored_path
from okstra.providers.frame import with_headers
from okstra.providers.registry import provider_named
from okstra.review.duties import analysis_expected_of, dispatch_kind_of, part_suffix
from okstra.review.prompts import bodies, vote_bodies
from okstra.review.prompts.bodies import Brief, Item
from okstra.review.rules import convergence
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import digest_of

MAX_DIRECTIVE_LINES = 40


@dataclass(frozen=True, slots=True)
class PromptDraft:
    """The prompt of one job, before it gets its headers and is written to a file."""

    worker_id: str
    member: RosterMember
    duty: str
    expects: Expectation
    body: str


def check_brief(brief: Brief) -> None:
    """Refuse a directive that would push a final verification's prompt past 96 lines."""
    if (lines := _non_blank_lines(brief.directive or "")) > MAX_DIRECTIVE_LINES:
        raise BadInput(
            f"the directive has {lines} non-blank lines, past the limit of {MAX_DIRECTIVE_LINES}"
        )
    if "## Run-specific directive" in (brief.directive or ""):
        raise BadInput("the directive repeats its own heading; a prompt has only one")


def analysis_drafts(
    layout: RunLayout, brief: Brief, members: Sequence[RosterMember]
) -> list[PromptDraft]:
    body = bodies.analysis(brief, _keep_packet(layout, brief))
    return [
        PromptDraft(
            member.worker_id,
            member,
            "analysis",
            analysis_expected_of(member, brief.task_type),
            body,
        )
        for member in members
    ]


def critic_drafts(
    layout: RunLayout, brief: Brief, members: Sequence[RosterMember], state: WorkState
) -> list[PromptDraft]:
    body = bodies.critic(brief, _keep_packet(layout, brief), list(_items(state).values()))
    return [
        PromptDraft(
            f"{member.worker_id}-critic",
            member,
            "critic",
            analysis_expected_of(member, brief.task_type),
            body,
        )
        for member in members
    ]


def reverify_drafts(
    brief: Brief, members: Sequence[RosterMember], state: WorkState
) -> list[PromptDraft]:
    """Draft the prompts of the next round of votes. An agent with many items gets several."""
    plan = convergence.plan_round(state)
    items = _items(state)
    by_id = {member.worker_id: member for member in members if not member.is_analyser}
    options = vote_bodies.VotePromptOptions(state.config.adversarial, is_second_look=plan.round > 1)
    drafts = []
    for asking in (asking for asking in plan.dispatches if asking.worker in by_id):
        claims = {id_: vote_bodies.claim(items[id_]) for id_ in asking.finding_ids}
        batches = vote_bodies.in_batches(claims)
        for part, ids in enumerate(batches, 1):
            name = f"{asking.worker}-reverify-r{plan.round}{part_suffix(part, len(batches))}"
            body = vote_bodies.reverify(brief, [claims[id_] for id_ in ids], options)
            expects = Expectation(kind="votes", items=ids)
            drafts.append(PromptDraft(name, by_id[asking.worker], "reverify", expects, body))
    return drafts


def with_conventions(
    drafts: Sequence[PromptDraft], settings: MergedConfig
) -> tuple[list[PromptDraft], list[str]]:
    """Put the project's conventions before each agent's prompt. Also return notes for the user."""
    notes: list[str] = []
    conventions = JobConventions(settings, notes)
    names = (draft.member.provider for draft in drafts if not draft.member.is_analyser)
    agents = {name: provider_named(name, settings.providers.get(name)) for name in names}
    with_text = [
        replace(draft, body=conventions.added_to(draft.body, settings.root, agents))
        if draft.member.provider in agents
        else draft
        for draft in drafts
    ]
    return with_text, notes


def write_prompt(layout: RunLayout, draft: PromptDraft) -> tuple[Path, PromptMeta]:
    paths, member = layout.worker(draft.worker_id), draft.member
    own_files = {
        "Prompt History Path": str(layout.root / paths.prompt),
        "Result Path": str(layout.root / paths.result),
        "Audit sidecar path": str(layout.root / paths.audit),
        "Errors log path": str(layout.errors_log),
        "Errors sidecar path": str(layout.root / paths.errors),
    }
    prompt = with_headers(draft.body, str(layout.root), member.model, own_files)
    meta = PromptMeta(
        run_id=layout.run_id,
        worker_id=draft.worker_id,
        role=member.worker_id,
        duty_id=draft.duty,
        dispatch_kind=dispatch_kind_of(draft.duty),
        provider=member.provider,
        model_execution_value=member.model,
        prompt_path=paths.prompt,
        prompt_digest=digest_of(prompt),
        result_path=paths.result,
        expects=draft.expects,
    )
    meta_path = meta_path_of(layout.root / paths.prompt)
    files.write_atomically(layout.root / paths.prompt, prompt.encode())
    files.write_atomically(meta_path, meta.model_dump_json(indent=1).encode() + b"\n")
    return meta_path, meta


def _keep_packet(layout: RunLayout, brief: Brief) -> str:
    packet = bodies.packet(brief).encode()
    if layout.packet.exists() and layout.packet.read_bytes() != packet:
        raise BadInput(
            f"run {layout.run_id} has another task, and its analysis prompts must all be the same"
        )
    layout.packet.parent.mkdir(exist_ok=True)
    files.write_atomically(layout.packet, packet)
    return stored_path(layout.root, layout.packet)


def _items(state: WorkState) -> dict[str, Item]:
    return {
        finding.finding_id: Item(
            finding.finding_id,
            finding.summary,
            [finding.origin_evidence],
            earlier_votes=convergence.votes_so_far(state, finding.finding_id),
        )
        for finding in convergence.finalize(state, cut_short=True).findings
    }


def _non_blank_lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))
