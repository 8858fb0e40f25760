"""The Proof of a receipt: what okstra itself saw, and who else looked."""

from okstra.contracts.receipt import Receipt, VerifiedCommit
from okstra.implementation.report.checks import on_head, short_commit
from okstra.render.i18n import Words
from okstra.review.report.debrief import findings_proof
from okstra.review.report.outline import seeks_findings
from okstra.review.report.view import ReportView


def proof_facts(view: ReportView, proven: VerifiedCommit) -> list[str]:
    words = view.words
    key = "receipt-proof.checks" if on_head(proven) else "receipt-proof.no-checks"
    facts = [words(key, **check_tally(proven)), criteria_met(proven, words)]
    if isinstance(proven, Receipt):
        return facts + _tests(proven, words) + _reviews(proven, words)
    return facts + findings_proof(view) if seeks_findings(view.report) else facts


def check_tally(proven: VerifiedCommit) -> dict[str, str | int]:
    ran = on_head(proven)
    passed = sum(evidence.passed for evidence in ran)
    return {"count": len(ran), "passed": passed, "commit": short_commit(proven.head_commit)}


def criteria_met(proven: VerifiedCommit, words: Words) -> str:
    met = sum(criterion.met for criterion in proven.criteria)
    return words("receipt-proof.criteria", met=met, count=len(proven.criteria))


def _tests(receipt: Receipt, words: Words) -> list[str]:
    proofs = receipt.fix.proofs if receipt.fix else []
    proved = sum(proof.result == "proved" for proof in proofs)
    return [words("receipt-proof.tests", proved=proved, count=len(proofs))] if proofs else []


def _reviews(receipt: Receipt, words: Words) -> list[str]:
    reviews = [review for stage in receipt.stages for review in stage.reviews]
    facts = []
    if names := [review.reviewer for review in reviews if review.answered]:
        reviewers = ", ".join(dict.fromkeys(names))
        facts.append(words("receipt-proof.reviews", count=len(names), reviewers=reviewers))
    if unanswered := len(reviews) - len(names):
        facts.append(words("receipt-proof.unanswered", count=unanswered))
    passes = receipt.fix.passes.passes if receipt.fix and receipt.fix.passes else []
    if reviewed := sum(one.still_open is not None for one in passes):
        facts.append(words("receipt-proof.passes", count=reviewed))
    return facts or [words("receipt-proof.no-review")]
