"""A report together with its language and its links, as every section is given it."""

from collections import Counter

from okstra.contracts.findings import REVIEW_TYPES
from okstra.contracts.report import Execution, Finding, Report
from okstra.contracts.rows import AttemptSpan
from okstra.contracts.translation import working_language
from okstra.render.document import Hyperlink, Inline, badge
from okstra.render.i18n import Words
from okstra.render.links import Links
from okstra.render.translated import translated
from okstra.review.report.outline import analysers_of, shown_citation
from okstra.review.rules.coverage import by_reason
from okstra.util.text import one_line

SHORT_COMMIT = 12


class ReportView:
    """A report, its translated strings and its links, and the phrases that several parts use."""

    def __init__(self, report: Report) -> None:
        self.original, self.report = report, translated(report)
        """The data as it is stored, and with its prose in the reader's language."""
        passages = report.translation.passages if report.translation else None
        self.words = Words(report.meta.report_language, passages)
        self.language = report.meta.report_language
        """The language that the text is really in."""
        if not passages:
            self.language = working_language(self.language)
        self.links = Links(report.meta)
        self.analysers = analysers_of(report)
        self._open_ids = {finding.finding_id for finding in report.findings}

    @property
    def is_of_a_change(self) -> bool:
        """Whether the report is a review of a change, and not of a question, a plan or a task."""
        meta = self.report.meta
        return meta.change is not None and meta.task_type in REVIEW_TYPES

    def title(self) -> str:
        meta = self.report.meta
        if self.is_of_a_change:
            return self.change()
        return f"{self.words(f'title.{meta.task_type}')}: {meta.project_name}"

    def change(self) -> str:
        """What was reviewed, in words such as "Review of topic against main"."""
        meta = self.report.meta
        kind = meta.change if meta.change in ("uncommitted", "staged", "commit") else "since"
        kind = "since-last" if meta.since_last else kind
        base = meta.change or ""
        return self.words(
            f"title.{kind}-on" if meta.branch else f"title.{kind}",
            branch=meta.branch or "",
            base=base[:SHORT_COMMIT] if base == meta.base_commit else base,
            commit=(meta.head_commit or "")[:SHORT_COMMIT],
        )

    def file_link(self, name: str, path: str) -> Hyperlink:
        """A link to a file of the project, whose label is `link.<name>` of the catalogue."""
        return Hyperlink(self.words(f"link.{name}"), self.links.file(path))

    def severity(self, severity: str, *, is_bold: bool = True) -> Inline:
        return badge(self.words(f"severity.{severity}"), severity, is_bold=is_bold)

    def tag_badges(self, finding: Finding) -> list[Inline]:
        return [badge(label, name) for name, label in self.tags(finding).items()]

    def tags(self, finding: Finding) -> dict[str, str]:
        """What sets a finding apart, by a name that is the same in every language."""
        words, tags = self.words, {}
        if finding.is_reproduced:
            tags["reproduced"] = words("reproduction.reproduced")
        if finding.basis:
            tags[finding.basis] = words(f"basis.{finding.basis}")
        if finding.citations_flagged:
            tags["flagged"] = words("finding.flagged")
        if (cited := shown_citation(finding)) and cited.in_base:
            tags["in-base"] = words("citation.in-base")
        if finding.baseline_status:
            tags[finding.baseline_status] = words(f"finding.{finding.baseline_status}")
        if finding.carried and finding.finding_id in self._open_ids:
            is_in_doubt = finding.carried.basis == "in-doubt"
            tags["carried"] = words("history.in-doubt" if is_in_doubt else "history.carried")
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
