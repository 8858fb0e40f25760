"""What a receipt says of the canary."""

from collections.abc import Iterator

from okstra.contracts.receipt import Canary, CanaryRun, VerifiedCommit
from okstra.implementation.report.checks import checks
from okstra.implementation.report.outline import Card, Chapter
from okstra.implementation.report.stages import stage_name
from okstra.render.entries import Code, Entry, labelled
from okstra.render.i18n import Words

_TONES = {"caught": "met", "missed": "conditional", "inconclusive": "conditional"}


def canary_chapter(proven: VerifiedCommit, words: Words) -> Iterator[Chapter]:
    if canary := _on_head(proven):
        note = words("canary.skipped" if canary.skipped else "canary.about")
        yield Chapter("canary", note=note, cards=[_card(run, words) for run in canary.runs])


def canary_summary(proven: VerifiedCommit, words: Words) -> list[str]:
    """Any other result is among the conditions."""
    canary = _on_head(proven)
    if canary and canary.skipped:
        return [words("canary.skipped")]
    is_proof = canary and {run.result for run in canary.runs} == {"caught"}
    return [words("canary.proven")] if is_proof else []


def _on_head(proven: VerifiedCommit) -> Canary | None:
    """A final verification inherits it, and the branch may have moved since."""
    canary = proven.canary
    return canary if canary and canary.commit == proven.head_commit else None


def _card(run: CanaryRun, words: Words) -> Card:
    heading = Entry(
        stage_name(run.stage, words),
        tags={_TONES[run.result]: words(f"canary.{run.result}")},
        fields=labelled("receipt-field", [("invalid", Code(run.paths))], words),
    )
    return Card(heading, checks(run.evidence, words))
