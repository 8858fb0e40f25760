"""How a receipt opens: its outcome, what stands against a plain pass, and the next command."""

from okstra.contracts.receipt import FinalVerification, Fix, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.implementation.report.stages import file_field
from okstra.planning.report.entries import Facts, labelled, literal
from okstra.planning.report.next_steps import Advice, command_line
from okstra.render.document import Block, Box, Bullets, Heading, Prose, Section
from okstra.render.i18n import Words
from okstra.review.report.layout import verdict
from okstra.review.report.view import ReportView


def outcome_section(view: ReportView, proven: VerifiedCommit) -> Block:
    words = view.words
    facts: Facts = [
        ("branch", literal(proven.branch)),
        ("commit", literal(proven.head_commit)),
        ("base", literal(proven.anchor_commit)),
        *_origin(view, proven),
    ]
    blocks = [*verdict(view), labelled("receipt-field", facts, words)]
    for name, items in concerns(proven).items():
        heading = Heading(3, words(f"receipt.{name}"), "kicker")
        blocks.append(Box([heading, Bullets([*map(Prose, items)])], f"concern {name}"))
    style = f"card padded gate {proven.outcome}"
    return Section(outcome_line(proven, words), "verdict", blocks, style)


def outcome_line(proven: VerifiedCommit, words: Words) -> str:
    return f"{words('receipt.outcome')}: {words(f'outcome.{proven.outcome}')}"


def concerns(proven: VerifiedCommit) -> dict[str, list[str]]:
    """What stands between the work and a plain pass, by the name of its heading."""
    texts = {result.id: f"{result.id}: {result.text}" for result in proven.criteria}
    listed = {
        "failures": proven.failures,
        "unmet": [texts.get(name, name) for name in proven.unmet_criteria],
        "conditions": proven.conditions,
    }
    return {name: items for name, items in listed.items() if items}


def _origin(view: ReportView, proven: VerifiedCommit) -> Facts:
    match proven:
        case Receipt(plan_path=plan, implementation_option=option):
            return [("plan", file_field(view, plan)), ("option", option)]
        case FinalVerification(implementation_run=run):
            return [("implementation-run", literal(run))]
        case ReleaseHandoff(verification_run=run):
            return [("verification-run", literal(run))]
    return []


def has_change(proven: VerifiedCommit) -> bool:
    """Whether `okstra diff` has anything to show of the run."""
    if not isinstance(proven, Receipt):
        return False
    return bool(proven.commits) or any(stage.changed for stage in proven.stages)


def next_step(proven: VerifiedCommit, run_id: str, words: Words) -> Advice:
    """The one command that follows a receipt."""

    def advice(name: str, command: str, **facts: str | int) -> Advice:
        return Advice(words(f"receipt-next.{name}", **facts), command)

    match proven:
        case ReleaseHandoff(outcome="failed", verification_run=source):
            return advice("hand-off-again", _run("release-handoff", "--from", source))
        case ReleaseHandoff(branch=branch):
            return advice("push", command_line("git", "push", "-u", "origin", branch))
        case FinalVerification(outcome="failed", implementation_run=source):
            return advice("verify-again", _run("final-verification", "--from", source))
        case FinalVerification():
            return advice("hand-off", _run("release-handoff", "--from", run_id))
        case Receipt(outcome="failed"):
            return advice("retry", command_line("okstra", "resume", run_id, "--retry-failed"))
        case Receipt(fix=Fix(review_run=review, proofs=proofs), commits=[]):
            ids = (proof.finding_id for proof in proofs)
            return advice("fix-again", command_line("okstra", "fix", *ids, "--from", review))
        case Receipt(fix=Fix()):
            diff, apply = (command_line("okstra", name, run_id) for name in ("diff", "apply"))
            return advice("apply-fix", f"{diff} && {apply}")
        case Receipt(plan_path=str(plan), stages_left=left) if left:
            command = command_line("okstra", "implement", "--plan", plan)
            return advice("continue", command, stages=", ".join(map(str, left)), count=len(left))
    return advice("verify", _run("final-verification", "--from", run_id))


def _run(kind: str, *arguments: str) -> str:
    return command_line("okstra", "run", "--type", kind, *arguments)
