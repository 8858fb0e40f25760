"""What the receipt of a fix says of each finding: whether a test proves that it is fixed."""

from okstra.contracts.receipt import FindingProof, Fix, Passes, Receipt, VerifiedCommit
from okstra.implementation.report.checks import check_list
from okstra.implementation.report.stages import card
from okstra.planning.report.entries import entry_list, headline, labelled
from okstra.render.document import Block, Code, Paragraph, badge
from okstra.render.i18n import Words
from okstra.review.report.view import ReportView
from okstra.util.text import join_limited, one_line


def _fix_of(proven: VerifiedCommit) -> Fix | None:
    return proven.fix if isinstance(proven, Receipt) else None


def is_unclean(proven: VerifiedCommit) -> bool:
    """Whether `--until-clean` has ended without code that is clean."""
    fix = _fix_of(proven)
    return bool(fix and fix.passes and fix.passes.ending != "clean")


def explain(proof: FindingProof, words: Words) -> str:
    """Say what okstra saw, with the line of output that shows it."""
    command = one_line(proof.with_fix.command, 120) if proof.with_fix else ""
    seen = words(f"fix-proof.{proof.result}", command=command, files=join_limited(proof.test_files))
    if proof.shared_with:
        seen += f" {words('fix.shared', ids=join_limited(proof.shared_with))}"
    return f"{seen} ({proof.detail})" if proof.detail else seen


def ending_of(passes: Passes, words: Words) -> str:
    """Say whether the code is clean and, if not, what ended the passes and what is open."""
    reviewed = [one.still_open for one in passes.passes if one.still_open is not None]
    said = words(
        f"fix-ending.{passes.ending}",
        count=len(passes.passes),
        severity=passes.fail_on,
        detail=passes.detail,
    )
    if reviewed and reviewed[-1]:
        return f"{said}; {words('fix.open', ids=join_limited(reviewed[-1], 20))}"
    return said


def passes_chapter(proven: VerifiedCommit, words: Words) -> list[Block]:
    ending, *each = _passes(proven, words) or [""]
    return [Paragraph(ending), entry_list(map(Paragraph, each))] if each else []


def passes_summary(proven: VerifiedCommit, words: Words) -> list[str]:
    ending, *each = _passes(proven, words) or [""]
    # Any other ending than a clean one is the first of the conditions, just above.
    heading = words("receipt.passes") if is_unclean(proven) else one_line(ending)
    return [heading, *(f"  {one_line(line, 900)}" for line in each)] if each else []


def _passes(proven: VerifiedCommit, words: Words) -> list[str]:
    """The ending, and then a line for each pass."""
    if (fix := _fix_of(proven)) is None or fix.passes is None:
        return []
    lines = [ending_of(fix.passes, words)]
    for number, one in enumerate(fix.passes.passes, 1):
        lists = {"took": one.findings, "fixed": one.fixed, "open": one.still_open}
        facts = [
            words(f"fix.{key}", ids=join_limited(ids, 20)) for key, ids in lists.items() if ids
        ]
        lines.append(f"{words('fix.pass', number=number)}: {'; '.join(facts)}")
    return lines


def proofs_chapter(view: ReportView, proven: VerifiedCommit) -> list[Block]:
    if (fix := _fix_of(proven)) is None:
        return []
    about = Paragraph(view.words("fix.about", review=fix.review_run), "quiet")
    return [about, *(_card(view, proof) for proof in fix.proofs)]


def proofs_summary(proven: VerifiedCommit, words: Words) -> list[str]:
    if (fix := _fix_of(proven)) is None:
        return []
    lines = [one_line(words("fix.findings-of", review=fix.review_run))]
    for proof in fix.proofs:
        label = one_line(proof.finding_id)
        lines.append(f"  {label}  {one_line(proof.headline)}")
        seen = f"{_state(proof, words)}: {explain(proof, words)}"
        lines.append(f"  {' ' * len(label)}  {one_line(seen, 600)}")
    return lines


def _state(proof: FindingProof, words: Words) -> str:
    return words("fix.proved" if proof.result == "proved" else "fix.not-proved")


def _card(view: ReportView, proof: FindingProof) -> Block:
    words, tone = view.words, "met" if proof.result == "proved" else "conditional"
    title = headline(proof.headline, badge(_state(proof, words), tone), item_id=proof.finding_id)
    tests = labelled(
        "fix", [("tests", Code(proof.test_files) if proof.test_files else None)], words
    )
    ran = [run for run in (proof.without_fix, proof.with_fix) if run]
    rows = [check_list(view, ran, ran[:1])] if ran else []
    return card(title, tone, [Paragraph(explain(proof, words)), tests], rows)
