"""What a receipt says of the canary, which breaks the changed files to see if the checks notice."""

from okstra.contracts.receipt import Canary, CanaryRun, VerifiedCommit
from okstra.implementation.report.checks import check_list
from okstra.implementation.report.stages import card, stage_name
from okstra.planning.report.entries import headline, labelled
from okstra.render.document import Block, Code, Paragraph, badge
from okstra.render.i18n import Words
from okstra.review.report.view import ReportView

_TONES = {"caught": "met", "missed": "conditional", "inconclusive": "conditional"}


def canary_chapter(view: ReportView, proven: VerifiedCommit) -> list[Block]:
    if (canary := _on_head(proven)) is None:
        return []
    note = view.words("canary.skipped" if canary.skipped else "canary.about")
    return [Paragraph(note, "quiet"), *(_card(view, run) for run in canary.runs)]


def canary_summary(proven: VerifiedCommit, words: Words) -> list[str]:
    """A line if the canary was skipped or always caught. Any other result is a condition."""
    canary = _on_head(proven)
    if canary and canary.skipped:
        return [words("canary.skipped")]
    is_proof = canary and {run.result for run in canary.runs} == {"caught"}
    return [words("canary.proven")] if is_proof else []


def _on_head(proven: VerifiedCommit) -> Canary | None:
    """Return the canary if it ran on the head commit. The branch may have moved since."""
    canary = proven.canary
    return canary if canary and canary.commit == proven.head_commit else None


def _card(view: ReportView, run: CanaryRun) -> Block:
    words, tone = view.words, _TONES[run.result]
    title = headline(stage_name(run.stage, words), badge(words(f"canary.{run.result}"), tone))
    paths = labelled("receipt-field", [("invalid", Code(run.paths))], words)
    return card(title, tone, [paths], [check_list(view, run.evidence)])
