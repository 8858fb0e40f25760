"""Counts the votes on one finding, and decides its class from the count."""

from dataclasses import dataclass

from okstra.contracts.convergence import Classification, VotedFinding


@dataclass(frozen=True, slots=True)
class VoteCount:
    """The workers who support a finding, and those who oppose it."""

    supporters: list[str]
    opponents: list[str]
    has_counter_evidence: bool

    def decision(self, *, adversarial: bool) -> Classification | None:
        """Return the finding's class, or None if it needs another round of votes."""
        support, opposition = len(self.supporters), len(self.opponents)
        if opposition == 0:
            return "full-consensus" if support >= 2 else None
        if opposition > support and support <= 1:
            return "worker-unique"
        if support > opposition and not (adversarial and self.has_counter_evidence):
            return "partial-consensus"
        return None

    def final_class(self, *, adversarial: bool) -> Classification:
        undecided: Classification = "contested" if self.opponents else "unverified"
        return self.decision(adversarial=adversarial) or undecided


def tally(finding: VotedFinding) -> VoteCount:
    """Count each worker once: by its latest valid vote, or else as a supporter if it found it."""
    latest = {vote.worker: vote for vote in finding.votes if vote.verdict != "verification-error"}
    against = {worker: vote for worker, vote in latest.items() if vote.verdict == "disagree"}
    return VoteCount(
        supporters=sorted({*finding.discovered_by, *latest} - against.keys()),
        opponents=sorted(against),
        has_counter_evidence=any(v.disagree_basis == "counter-evidence" for v in against.values()),
    )
