"""Reading the summary of a run of any task type, with what its report says."""

import shlex
from pathlib import Path

from okstra.contracts.base import RunStatus
from okstra.contracts.summary import Summary
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, list_runs
from okstra.observe.index import current_totals
from okstra.observe.summary import summarise
from okstra.observe.totals import Totals, totals_of
from okstra.util import log
from okstra.util.errors import OkstraError

_LONG_NAME_BYTES = 400


def read_summary(journal: JournalReader) -> Summary:
    """Read the run's summary as it is now, at full length. `fitted` cuts it to size."""
    return summary_of(journal.layout, current_totals(journal))


def read_whole_summary(journal: JournalReader) -> Summary:
    """The summary from the journal itself, for a reader that follows the ends of jobs.

    The index could say that the run is over before that reader has seen the last of them.
    """
    owned, layout = journal.catch_up(), journal.layout
    return summary_of(layout, totals_of(layout, journal.state, owned=owned))


def summary_of(layout: RunLayout, totals: Totals, *, is_at_root: bool = False) -> Summary:
    """Summarise a run. With `is_at_root`, its commands are written for the project's root."""
    run = run_arguments(layout, is_at_root=is_at_root)
    summary = summarise(totals, run)
    data = totals.snapshot.report_data_path
    # A lead that takes the steps itself renders a report without a workflow.
    is_settled = summary.status is RunStatus.COMPLETED and not summary.needs
    if data or (is_settled and layout.report_data.exists()):
        from okstra.tasks.report_summary import with_report  # Imported late: a batch has none.

        return with_report(summary, Path(data or layout.report_data), run)
    return summary


def run_arguments(layout: RunLayout, *, is_at_root: bool = False) -> str:
    """The arguments that name a run to a command in the current folder."""
    name = layout.run_id
    if len(name.encode()) > _LONG_NAME_BYTES:  # The end of an id will do, if it is unique.
        others = [f"/{run.run_id}" for run in list_runs(layout.root) if run != layout]
        parts = name.split("/")
        ends = ("/".join(parts[-count:]) for count in range(1, len(parts)))
        name = next((end for end in ends if not any(o.endswith(f"/{end}") for o in others)), name)
    with log.suppress(OSError, OkstraError):
        if is_at_root or find_project_root(None) == layout.root:
            return shlex.quote(name)
    return shlex.join([name, "--project-root", str(layout.root)])
