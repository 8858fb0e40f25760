"""The one command that follows a receipt."""

from okstra.contracts.receipt import FinalVerification, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.render.advice import Advice, command_line
from okstra.render.i18n import Words


def next_step(proven: VerifiedCommit, run_id: str, words: Words) -> Advice:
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
        case Receipt(plan_path=str(plan), stages_left=left) if left:
            command = _run("implementation", "--approved-plan", plan)
            return advice("continue", command, stages=", ".join(map(str, left)), count=len(left))
    return advice("verify", _run("final-verification", "--from", run_id))


def _run(kind: str, *arguments: str) -> str:
    return command_line("okstra", "run", "--type", kind, *arguments)
