"""`okstra answer`: the user's answer goes into the run's journal, and then into the report."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.report import Report
from okstra.journal.file import Journal
from okstra.journal.layout import data_path
from okstra.journal.project import run_of_file
from okstra.journal.state import WorkflowState
from okstra.planning.plan_files import read_plan
from okstra.planning.report.conclusion import conclude
from okstra.planning.rules.clarifications import with_answers
from okstra.util.errors import BadInput
from okstra.util.text import normalized, quoted

MAX_ANSWER_CHARACTERS = 20_000


def answer(
    report_path: Path,
    clarification_id: str,
    text: str,
    publish: Callable[[Report, Path], None],
    *,
    relayed: bool = False,
) -> Report:
    """Record an answer. `publish` writes the report's files, while the journal is still locked."""
    if not (text := normalized(text)):
        raise BadInput("the answer is empty")
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise BadInput(f"the answer is longer than {MAX_ANSWER_CHARACTERS:,} characters")
    wanted = clarification_id.strip().upper()
    with _locked_journal(data_path(report_path)) as journal:
        stored = read_plan(report_path)
        report, known = stored.report, [asked.id for asked in stored.report.clarification_items]
        if wanted not in known:
            listed = f"it has {', '.join(known)}" if known else "it has none"
            raise BadInput(f"{report_path} has no question {quoted(clarification_id)}; {listed}")
        if journal:
            event = ev.ClarificationAnswered(clarification_id=wanted, text=text, relayed=relayed)
            _record(journal, event)
        apply_answers(report, {wanted: text})
        publish(report, stored.data)
    return report


def answers_to_replan_with(workflow: WorkflowState) -> list[dict[str, str]]:
    """The user's answers by question, for each time that the run was resumed with some."""
    return [given for when, given in workflow.answers.items() if when < workflow.generation]


def apply_answers(report: Report, answers: Mapping[str, str]) -> None:
    """Put the answers into a report, and bring its conclusion up to date."""
    report.clarification_items = with_answers(report.clarification_items, answers)
    plan = report.implementation_planning
    if plan and plan.plan_body_verification.setback != "budget-spent":
        plan.plan_body_verification.setback = None  # The replan supersedes whatever failed.
    report.verdict_card.final_conclusion = conclude(report)


@contextmanager
def _locked_journal(data: Path) -> Iterator[Journal | None]:
    """Lock the run's journal against other answers. Yield None if no workflow made the report."""
    if (layout := run_of_file(data)) is None:
        yield None
        return
    with Journal(layout) as journal, journal.locked() as state:
        yield journal if state.workflow else None


def _record(journal: Journal, answered: ev.ClarificationAnswered) -> None:
    if not all(journal.append([answered])):
        run_id = journal.layout.run_id
        raise BadInput(
            f"{run_id} is not done with its plan, so its questions may change; "
            f"answer after `okstra resume {run_id} --retry-failed`"
        )
    journal.sync()
