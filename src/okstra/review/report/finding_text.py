"""The parts of a report in plain words, so that every format says the same."""

from collections import Counter
from datetime import UTC

from okstra.contracts.base import Status
from okstra.contracts.convergence import CastVote
from okstra.contracts.report import (
    CheckedCitation,
    Execution,
    Finding,
    Member,
    Report,
    ReproductionResult,
    Source,
)
from okstra.contracts.rows import AttemptSpan
from okstra.render.i18n import Words
from okstra.review.report.outline import analysers_of, main_citation
from okstra.review.rules.coverage import by_reason
from okstra.review.rules.regrouping import share_said_by
from okstra.util.text import one_line

LONGEST_TITLE = 140


class Phrases:
    def __init__(self, report: Report, words: Words) -> None:
        self._report = report
        self._words = words
        self._analysers = analysers_of(report)

    def title(self) -> str:
        meta = self._report.meta
        return f"{self._words(f'title.{meta.task_type}')}: {meta.project_name}"

    def task_in_brief(self) -> str:
        first_line = self._report.meta.task.strip().partition("\n")[0]
        return one_line(first_line.lstrip("# "), LONGEST_TITLE)

    def task_in_full(self) -> str | None:
        """None if there is no more to it than `task_in_brief`."""
        task = self._report.meta.task.strip()
        return None if task == self.task_in_brief() else task

    def run_facts(self) -> list[str]:
        meta, words = self._report.meta, self._words
        facts = [f"{meta.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"]
        if meta.change:
            kind = meta.change if meta.change in ("uncommitted", "staged") else "since"
            facts.append(words(f"meta.{kind}", base=meta.change))
            facts.append(words("meta.changed", count=len(meta.changed_files)))
        return [*facts, words("meta.run", run=meta.run_id)]

    def baseline(self) -> str | None:
        report = self._report
        if report.meta.baseline is None:
            return None
        counts = Counter(finding.baseline_status for finding in report.findings)
        return self._words(
            "meta.baseline",
            path=report.meta.baseline,
            new=counts["new"],
            known=counts["known"],
            gone=len(report.gone_findings),
        )

    def coverage_counts(self) -> str | None:
        if (coverage := self._report.coverage) is None:
            return None
        counts = {name: len(files) for name, files in vars(coverage).items()}
        return self._words("coverage.counts", **counts)

    def exclusions(self) -> dict[str, list[str]]:
        """The excluded paths, by the words that say why."""
        files = by_reason(self._report.coverage.excluded if self._report.coverage else [])
        label = self._words("coverage.excluded")
        return {f"{label} ({reason})": paths for reason, paths in files.items()}

    def other_symptoms(self, finding: Finding) -> list[str]:
        """What an agent reported, and the headline of the finding that it went into leaves out."""
        said = (item.summary for item in finding.source_items if item.worker not in self._analysers)
        return [text for text in dict.fromkeys(said) if share_said_by(finding.summary, text) < 0.5]

    def writers_prose(self) -> dict[str, str]:
        """By heading."""
        cause, start = self._report.error_analysis, self._report.improvement_discovery
        prose = {
            "heading.root-cause": cause.root_cause if cause else None,
            "heading.where-to-start": start.where_to_start if start else None,
        }
        return {self._words(key): text for key, text in prose.items() if text}

    def tags(self, finding: Finding) -> dict[str, str]:
        """What sets a finding apart, by a name that is the same in every language."""
        words, tags = self._words, {}
        if finding.reproduction and finding.reproduction.outcome == "reproduced":
            tags["reproduced"] = words("reproduction.reproduced")
        if finding.citations_flagged:
            tags["flagged"] = words("finding.flagged")
        if (cited := main_citation(finding)) and cited.in_base:
            tags["in-base"] = words("citation.in-base")
        if finding.baseline_status:
            tags[finding.baseline_status] = words(f"finding.{finding.baseline_status}")
        if finding.from_critic:
            tags["from-critic"] = words("finding.from-critic")
        return tags

    def finding_facts(self, finding: Finding) -> list[str]:
        facts = [finding.rule or finding.category, self._words(f"class.{finding.classification}")]
        if finding.independent_support:
            facts.append(self._words("finding.families", count=finding.independent_support))
        if not finding.citations:
            facts.append(self._words("finding.no-place"))
        return [*facts, *finding.ticket_ids]

    def testimony(self, source: Source, finding: Finding) -> str:
        """What a finder said, less what the finding's own summary says already."""
        said = dict.fromkeys([source.summary, source.evidence])
        return "\n".join(text for text in said if text != finding.summary)

    def citation_fault(self, citation: CheckedCitation) -> str:
        return "" if citation.verified else self._words(f"citation.{citation.fault or 'unchecked'}")

    def reproduction_facts(self, result: ReproductionResult) -> list[str]:
        facts = [self._words("reproduction.expects", text=result.expect)]
        if result.exit_code is not None:
            facts.append(self._words("reproduction.exit", code=result.exit_code))
        return facts

    def vote_facts(self, vote: CastVote) -> list[str]:
        facts = [self._words(f"stance.{vote.verdict}")]
        if vote.disagree_basis:
            facts.append(self._words(f"vote.{vote.disagree_basis}"))
        if vote.round:
            facts.append(self._words("vote.round", round=vote.round))
        return facts

    def reasoned_votes(self, finding: Finding) -> list[CastVote]:
        """An analyser explains every vote alike, which a list of repeats can do without."""
        return [vote for vote in finding.votes if vote.worker not in self._analysers]

    def member_facts(self, member: Member) -> list[str]:
        words = self._words
        route = f"{member.provider}:{member.model}" if member.model else member.provider
        facts = [
            words("member.analyser") if member.is_analyser else route,
            words("member.family", family=member.family),
            words("member.findings", count=member.finding_count)
            if member.answered
            else words("member.no-answer"),
        ]
        if parts := member.failed_parts:
            numbers = ", ".join(map(str, parts))
            facts.append(words("member.failed-parts", count=len(parts), parts=numbers))
        if member.set_aside:
            facts.append(words("member.set-aside", count=member.set_aside))
        return facts

    def rounds(self) -> list[str]:
        verification, words = self._report.cross_verification, self._words
        lines = [
            words(
                "rounds.round",
                round=record.round,
                queued=record.input_queue_size,
                resolved=record.resolved_count,
                carried=record.carried_forward_count,
            )
            for record in verification.round_history
        ]
        if not lines:
            lines.append(words("rounds.none"))
        elif (skipped := f"rounds.{verification.round2_skipped_reason}") in words:
            lines.append(words(skipped))
        if verification.adversarial:
            lines.append(words("rounds.adversarial"))
        if verification.critic:
            lines.append(words("rounds.critic", critic=verification.critic))
        return lines

    def job(self, job: Execution) -> str:
        duty = f"duty.{job.duty}"
        return f"{job.role} ({self._words(duty) if duty in self._words else job.duty})"

    def job_facts(self, job: Execution, busy_ms: float) -> list[str]:
        facts = [self._words.duration(busy_ms)] if job.attempts else []
        if len(job.attempts) > 1:
            facts.append(self._words("time.attempts", count=len(job.attempts)))
        return facts if job.status == Status.COMPLETED else [self.ending(job), *facts]

    def ending(self, job: Execution | AttemptSpan) -> str:
        status = self._words(f"status.{job.status}")
        return f"{status} ({job.reason})" if job.reason else status

    def failure(self, job: Execution) -> str:
        message = one_line(job.message or "")
        return ": ".join(filter(None, (self.job(job), self.ending(job), message)))
