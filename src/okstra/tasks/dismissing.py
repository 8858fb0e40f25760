"""Dismissing the findings of a stored review, and taking dismissals back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.dismissals import DISMISSED_FILE, Dismissal
from okstra.contracts.report import Finding, Report
from okstra.git.command import GitError, git_or_none
from okstra.review.dismissed_file import editing
from okstra.review.rules.anchors import as_lines, line_of, main_citation
from okstra.review.rules.dismissing import dismissal_of, dismissed_since, id_of
from okstra.tasks.reports import finding_named, is_same_id, looks_like_finding_id, newest_review
from okstra.util import clock, files, log
from okstra.util.errors import BadInput
from okstra.util.text import cut_at_word, join_limited, normalized, printable, quoted

MAX_REASON_CHARACTERS = 2_000
_OF_THE_CHECKOUT = (None, "uncommitted", "staged", "since-last")
_MAX_SOURCE_BYTES = 16 * 2**20


class DismissResult(NamedTuple):
    """The dismissals that were made or taken back, and what else to tell the user."""

    dismissals: list[Dismissal]
    notes: list[str]


def dismiss(root: Path, names: Sequence[str], reason: str, run: str | None = None) -> DismissResult:
    """Dismiss findings of a review, all or none. One that is dismissed gets the new reason."""
    reason = printable(normalized(reason)).strip()
    if not reason:
        raise BadInput("--reason has no text; say in words why the finding does not count")
    if len(reason) > MAX_REASON_CHARACTERS:
        raise BadInput(f"--reason is longer than {MAX_REASON_CHARACTERS:,} characters; shorten it")
    stored = newest_review(root, run)
    root, report, done = stored.layout.root, stored.report, DismissResult([], list(stored.notes))
    findings = {f.finding_id: f for f in (_finding(report, name) for name in names)}
    with editing(root) as dismissals:
        closed = _dismissals_of(report, dismissals)
        for id_, finding in findings.items():
            lines = _cited_lines(root, finding)
            new = dismissal_of(finding, report.meta.run_id, reason, clock.now(), lines)
            new.id = id_of(new, {dismissal.id: dismissal for dismissal in dismissals})
            if new.at and not (new.cites_deleted_code or line_of(new.at, lines)):
                done.notes.append(
                    f"{new.path} no longer has the line that {id_} cites, and a dismissal holds "
                    "only for that line. `okstra review --since-last` looks at the code as it is"
                )
            old = closed.get(id_) or next((d for d in dismissals if d.id == new.id), None)
            if old:
                dismissals[dismissals.index(old)] = new = old.model_copy(update={"reason": reason})
                done.notes.append(f"{id_} was dismissed already, and now has this reason")
            else:
                dismissals.append(new)
            done.dismissals.append(new)
    done.notes.extend(_notes_on_sharing(root, report))
    return done


def undo(root: Path, names: Sequence[str], run: str | None = None) -> DismissResult:
    """Take dismissals back, all or none. Each is named by its own id, or by its finding's."""
    with editing(root) as dismissals:
        chosen = {d.id: d for d in (_named(root, dismissals, name, run) for name in names)}
        dismissals[:] = [dismissal for dismissal in dismissals if dismissal.id not in chosen]
    return DismissResult(list(chosen.values()), [])


def _notes_on_sharing(root: Path, report: Report) -> Iterator[str]:
    if report.meta.change not in _OF_THE_CHECKOUT:
        yield "a review with --base, --commit or --pr honours this only once it is in the base"
    if _is_ignored(root):
        yield (
            f"git ignores {DISMISSED_FILE}. To share it, ignore only .okstra/tasks/, "
            "or add it with `git add -f`"
        )


def _finding(report: Report, name: str) -> Finding:
    for entry in report.dismissed_findings:
        if entry.finding and is_same_id(entry.finding.finding_id, name):
            return entry.finding
    if any(is_same_id(finding.finding_id, name) for finding in report.fixed_findings):
        raise BadInput(f"{report.meta.run_id} has {name} as fixed, so there is nothing to dismiss")
    return finding_named(report, name)


def _dismissals_of(report: Report, dismissals: Sequence[Dismissal]) -> dict[str, Dismissal]:
    """The dismissal of each of a report's findings that has one, by the finding's id."""
    by_id = {dismissal.id: dismissal for dismissal in dismissals}
    return dismissed_since(report, report.findings, dismissals) | {
        entry.finding.finding_id: by_id[entry.dismissal_id]
        for entry in report.dismissed_findings
        if entry.finding and entry.dismissal_id in by_id
    }


def _named(root: Path, dismissals: list[Dismissal], name: str, run: str | None) -> Dismissal:
    """Find the dismissal with that id, or the only one of a finding with that id.

    Every review has its own F-003, so such a name is refused if it fits several.
    """
    spellings = (name.strip().casefold(), f"d-{name.strip().casefold()}")
    if exact := [d for d in dismissals if d.id.casefold() in spellings]:
        return exact[0]
    fitting, other = dict[str, Dismissal](), None
    if looks_like_finding_id(name):
        if run is None:
            fitting = {d.id: d for d in dismissals if is_same_id(d.finding_id or "", name)}
        if report := _report_if_any(root, run):
            of_report = _dismissals_of(report, dismissals).items()
            here = {d.id: d for id_, d in of_report if is_same_id(id_, name)}
            is_open = not here and any(is_same_id(f.finding_id, name) for f in report.findings)
            fitting, other = fitting | here, report.meta.run_id if is_open else None
    if len(fitting) == 1 and not other:
        return next(iter(fitting.values()))
    if not fitting:
        raise BadInput(
            f"no dismissal is named {quoted(name)}; `okstra dismiss --list` shows their ids"
        )
    choices = [f"{d.id} ({quoted(cut_at_word(d.summary, 60), 70)})" for d in fitting.values()]
    also = f"; in {other}, {name} is not dismissed" if other else ""
    raise BadInput(
        f"each review numbers its findings anew, and {name} may mean "
        f"{join_limited(choices, 10, ' or ')}{also}. "
        f"Give the dismissal's own id, as in `okstra dismiss --undo {next(iter(fitting))}`"
    )


def _report_if_any(root: Path, run: str | None) -> Report | None:
    """Return the review, or None in a fresh clone, which has dismissals but no review."""
    try:
        return newest_review(root, run).report
    except BadInput:
        if run is not None:
            raise
        return None


def _cited_lines(root: Path, finding: Finding) -> list[str]:
    cited = main_citation(finding)
    if not (cited and cited.excerpt):
        return []
    path = files.real_path(root / cited.path)
    return as_lines(files.read_tail(path, _MAX_SOURCE_BYTES)) if path.is_relative_to(root) else []


def _is_ignored(root: Path) -> bool:
    with log.suppress(GitError):  # It is no repository.
        return git_or_none(root, "check-ignore", "--quiet", "--", DISMISSED_FILE) is not None
    return False
