"""A report together with its language and its links, as every section is given it."""

from collections import Counter

from okstra.contracts.report import Execution, Finding, Report
from okstra.contracts.rows import AttemptSpan
from okstra.render.document import Inline, Link, badge
from okstra.render.i18n import Words
from okstra.render.links import Links
from okstra.review.report.outline import analysers_of, main_citation
from okstra.review.rules.coverage import by_reason
from okstra.util.text import one_line


class ReportView:
    """A report, its translated strings and its links, and the phrases that several parts use."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.words = Words(report.meta.report_language)
        self.links = Links(report.meta)
        self.analysers = analysers_of(report)

    def file_link(self, name: str, path: str) -> Link:
        """A link to a file of the project, whose label is `link.<name>` of the catalogue."""
        return Link(self.words(f"link.{name}"), self.links.file(path))

    def severity(self, severity: str, *, is_bold: bool = True) -> Inline:
        return badge(self.words(f"severity.{severity}"), severity, is_bold=is_bold)

    def tag_badges(self, finding: Finding) -> list[Inline]:
        return [badge(label, name) for name, label in self.tags(finding).items()]

    def tags(self, finding: Finding) -> dict[str, str]:
        """What sets a finding apart, by a name that is the same in every language."""
        words, tags = self.words, {}
        if finding.reproduction and finding.reproduction.outcome == "reproduced":
            tags["reproduced"] = words("reproduction.reproduced")
        if finding.basis:
            tags[finding.basis] = words(f"basis.{finding.basis}")
        if finding.citations_flagged:
            tags["flagged"] = words("finding.flagged")
        if (cited := main_citation(finding)) and cited.in_base:
            tags["in-base"] = words("citation.in-base")
        if finding.baseline_status:
            tags[finding.baseline_status] = words(f"finding.{finding.baseline_status}")
        if finding.from_critic:
            tags["from-critic"] = words("finding.from-critic")
        return tags

    def baseline(self) -> str | None:
        report = self.report
        if report.meta.baseline is None:
            return None
        counts = Counter(finding.baseline_status for finding in report.findings)
        return self.words(
            "meta.baseline",
            path=report.meta.baseline,
            new=counts["new"],
            known=counts["known"],
            gone=len(report.gone_findings),
        )

    def coverage_counts(self) -> str | None:
        if (coverage := self.report.coverage) is None:
            return None
        counts = {name: len(files) for name, files in vars(coverage).items()}
        return self.words("coverage.counts", **counts)

    def exclusions(self) -> dict[str, list[str]]:
        """The excluded paths, by the words that say why."""
        files = by_reason(self.report.coverage.excluded if self.report.coverage else [])
        label = self.words("coverage.excluded")
        return {f"{label} ({reason})": paths for reason, paths in files.items()}

    def job(self, job: Execution) -> str:
        duty = f"duty.{job.duty}"
        return f"{job.role} ({self.words(duty) if duty in self.words else job.duty})"

    def ending(self, job: Execution | AttemptSpan) -> str:
        status = self.words(f"status.{job.status}")
        return f"{status} ({job.reason})" if job.reason else status

    def failure(self, job: Execution) -> str:
        message = one_line(job.message or "")
        return ": ".join(filter(None, (self.job(job), self.ending(job), message)))
