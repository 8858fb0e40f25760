"""Reviews a pass of `okstra fix --until-clean`, in the way of `okstra review --since-last`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from okstra.contracts.base import Model
from okstra.contracts.conventions import Conventions
from okstra.contracts.coverage import SinceLast
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import Change, UntilClean, WorkflowSpec
from okstra.git import copies, revisions
from okstra.intake.config import load_settings
from okstra.intake.conventions import conventions_at
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_run
from okstra.providers.conventions import FolderTest
from okstra.review.changes import Scope, freeze_change
from okstra.review.dismissals import place_dismissals
from okstra.review.finish_report import draft_report
from okstra.review.last_review import LastReview
from okstra.review.request import agents_among, analysers_among
from okstra.review.workflow import converge
from okstra.workflow.context import Context
from okstra.workflow.parts import Part
from okstra.workflow.task_type import required


class Reviewed(NamedTuple):
    """The review of one pass: its report, its settings, and where its snapshot is."""

    report: Report
    spec: WorkflowSpec
    layout: RunLayout


class _Subject(Model):
    """The keys of a review's spec that differ from one pass to the next."""

    change: Change
    conventions: Conventions | None
    dismissals: list[PlacedDismissal]
    since_last: SinceLast


class PassReviewer:
    """Reviews each pass in turn. Each review carries on the open findings of the one before."""

    def __init__(self, kernel: Context, review_run: str, wanted: UntilClean) -> None:
        self._kernel, self._review_run, self._wanted = kernel, review_run, wanted
        self._last: Reviewed | None = None

    async def review(self, number: int, before: str, head: str) -> Reviewed:
        """Review the fix in `head`. `before` is the commit that was last reviewed."""
        kernel, wanted, name = self._kernel, self._wanted, f"review-{number}"
        layout = replace(kernel.layout, part=name)
        carried = self._last.report.findings if self._last else []
        inputs = [before, head, [(one.finding_id, one.summary) for one in carried]]
        subject = await kernel.effect(
            f"subject of {name}",
            lambda _: self._freeze(layout, before, head),
            returns=_Subject,
            inputs=inputs,
        )
        own = {key: value for key, value in wanted if key in WorkflowSpec.model_fields}
        # The tools are the executor's. These workers only read.
        spec = kernel.spec.model_copy(
            update={**own, **vars(subject), "implementation": None, "tools": None}
        )
        report = await draft_report(await converge(Part(kernel, name, spec, inputs)))
        self._last = Reviewed(report, spec, layout)
        return self._last

    def _freeze(self, layout: RunLayout, before: str, head: str) -> _Subject:
        root, store, spec = layout.root, layout.frozen_store, self._kernel.spec
        copies.remove_copies(layout)  # An earlier try at this pass may have left its own.
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir(parents=True)
        roster, last = self._wanted.roster, self._last_review(before)
        definitions = {member.provider: spec.providers.get(member.provider) for member in roster}
        agents = list(agents_among(definitions).values())
        settings, trusted = load_settings(root), self._wanted.conventions_commit

        def read(_base: str | None, at_hand: FolderTest, paths: Sequence[str]) -> Conventions:
            """They are never read from the fix's own commits, which an executor has written."""
            return conventions_at(settings, agents, trusted, at_hand, paths)

        change, conventions = freeze_change(
            root,
            store,
            Scope(commit=head, max_parts=spec.max_parts),
            agents=agents,
            analysers=analysers_among(roster, definitions),
            read_conventions=read if trusted else None,
            last=last,
        )
        return _Subject(
            change=change,
            conventions=conventions and conventions.or_none(),
            dismissals=place_dismissals(root, store, None, change, []),
            since_last=required(last.since),
        )

    def _last_review(self, before: str) -> LastReview:
        root = self._kernel.layout.root
        if self._last:
            layout, report = self._last.layout, self._last.report.model_copy(deep=True)
        else:
            layout = find_run(root, self._review_run, with_pruned=True)
            report = read_model(layout.report_data, Report)
        # What it reviewed is now the commit `before`, and nothing has come in from upstream.
        report.meta.tree, report.meta.head_commit = revisions.tree_of(root, before), before
        report.meta.branch = None
        return LastReview(layout, report, min_workers=self._wanted.min_workers or 0)
