"""The request of `okstra fix`, which makes an implementation of the findings of a stored review."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from okstra.contracts.batch import Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.findings import REVIEW_TASK, Severity
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import WorktreeSetup
from okstra.contracts.report import Finding
from okstra.contracts.workflow_spec import (
    DEFAULT_MAX_PARTS,
    AgentTools,
    FixSpec,
    ReproductionSandbox,
    ReviewMode,
    RosterMember,
    UntilClean,
    WorkflowSpec,
)
from okstra.implementation.request import ImplementationRequest, ValidatedImplementation
from okstra.implementation.rules.fixes.framing import objective_of, to_fix
from okstra.intake.config import load_settings
from okstra.providers.custom import CustomProvider
from okstra.providers.registry import provider_named
from okstra.review.dismissed_file import open_findings
from okstra.review.reproduction_sandbox import find_sandbox
from okstra.review.request import agents_among
from okstra.tasks.reports import StoredReport, finding_named, is_same_id, newest_review
from okstra.tasks.reviewed_code import ReviewedCode, reviewed_code
from okstra.util.errors import BadInput, Fault
from okstra.util.scratch import temporary_folder
from okstra.util.text import join_limited, one_line
from okstra.workflow.options import budget_notes
from okstra.workflow.roster import RosterBuilder
from okstra.workflow.task_type import DryRun, TaskRequest, ValidatedRequest, member_lines, required

DEFAULT_PASSES, MAX_PASSES = 3, 20
_NO_CHECK = (
    "no --check was given, so only the agent's own tests are run. To know that your other "
    'tests still pass, give their command, as in --check "make test"'
)
_NO_PACKAGES = (
    "a new worktree lacks your node_modules. If the tests need it, put "
    '`{"worktree": {"setupCommand": "npm ci"}}` or the like in .okstra/project.json'
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FixRequest(TaskRequest):
    """A fix of a review's findings, made on the very code that was reviewed and proved by tests."""

    task_type: str = field(default="implementation", init=False)
    findings: Sequence[str] = ()
    """Ids such as "F-001". By default, every confirmed finding that is still open."""
    source: str | None = None
    """The review's run. By default the newest review."""
    checks: Sequence[str] = ()
    """By default, the commands that the executor names for its tests."""
    write: Sequence[str] = ()
    task_key: str | None = None
    executor: str | None = None
    workers: Sequence[str] = ()
    review: ReviewMode = "auto"
    max_fixes: Annotated[int, Field(ge=0, le=20)] = 2
    max_parts: PositiveInt = DEFAULT_MAX_PARTS
    instructions: bool = True
    until_clean: bool = False
    """Whether to review the fix and fix again, with `workers` or else those of the review."""
    fail_on: Severity | None = None
    """What `until_clean` must get rid of. By default the review's own threshold, or everything."""
    max_passes: Annotated[int, Field(ge=1, le=MAX_PASSES)] | None = None

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedRequest]:
        flags = {"--fail-on": self.fail_on, "--max-passes": self.max_passes}
        faults = [Fault("this needs --until-clean", key=flag) for flag in flags if flags[flag]]
        if faults and not self.until_clean:
            raise BadInput.listing("the fix", faults)
        review = newest_review(root, self.source)
        findings, notes = (
            _named(review, self.findings) if self.findings else _confirmed(review, self)
        )
        with temporary_folder() as scratch:
            code = reviewed_code(review, scratch)
            findings, left_out = _still_there(review, code, findings, are_named=bool(self.findings))
            yield _ValidatedFix(self, review, code, findings, [*notes, *left_out])


class _ValidatedFix(ValidatedImplementation):
    """A checked fix: an implementation whose goal is a review's findings."""

    needs_check = False

    def __init__(
        self,
        given: FixRequest,
        review: StoredReport,
        code: ReviewedCode,
        findings: Sequence[Finding],
        notes: Sequence[str],
    ) -> None:
        self._fix, self._review, self._code, self._findings = given, review, code, findings
        shared = {f.name for f in fields(given)} & {f.name for f in fields(ImplementationRequest)}
        request = ImplementationRequest(
            **{name: getattr(given, name) for name in shared - {"workers"}},
            workers=given.workers or _default_agents(given, review),
            task=objective_of(findings),
            canary=False,  # The proof shows more: that the tests fail without the change.
        )
        super().__init__(review.layout.root, request, is_dry=True)
        run_id = review.layout.run_id
        taken = (
            f"fixing {one.finding_id} of {run_id}: {one_line(one.headline)}" for one in findings
        )
        self._sandbox = self._sandbox_for_named_commands()
        lasting = [*notes, *([] if given.checks else [_NO_CHECK, _how_they_run(self._sandbox)])]
        # With a check, okstra learns what is missing by running that before the work.
        is_provided_for = given.checks or self._settings.worktree != WorktreeSetup()
        if not is_provided_for and (review.layout.root / "node_modules").is_dir():
            lasting.append(_NO_PACKAGES)
        self.notes = [*review.notes, *taken, *lasting, *self.notes]
        self._lasting_notes += lasting
        self._passes = self._plan_passes() if given.until_clean else None

    def describe(self) -> DryRun:
        facts, lines = super().describe()
        if passes := self._passes:
            facts["untilClean"] = passes.model_dump(mode="json")
            lines.append(
                f"  until clean of {passes.fail_on}, in at most {passes.max_passes} passes:"
            )
            lines += [f"  {line}" for line in member_lines(passes.roster)]
        return DryRun(facts | {"reviewRun": self._review.layout.run_id}, lines)

    def _sandbox_for_named_commands(self) -> ReproductionSandbox | None:
        """Find a sandbox for the test commands that the executor names.

        Without one, an executor that is confined could get the user's rights by naming a command.
        """
        own = self.assignments.providers
        names = (one.provider for one in self.access if one.role == "executor")
        executors = (provider_named(name, own.get(name)) for name in names)
        if not self._fix.sandbox or all(isinstance(one, CustomProvider) for one in executors):
            return None
        return find_sandbox(self._tools.tools or AgentTools())

    def _plan_passes(self) -> UntilClean:
        """Set up the reviews of `--until-clean`, by default with the first review's workers."""
        given, report, was = self._fix, self._review.report, self._code.spec
        builder = RosterBuilder(self._settings)
        earlier = [str(Route(member.provider, member.model)) for member in report.roster]
        roster = builder.roster(given.workers or list(dict.fromkeys(earlier)))
        agents = agents_among(self._definitions_of(roster))
        self._tools.require_servers(agents)
        if faults := [*builder.faults, *self._tools.faults]:
            raise BadInput.listing("the reviews of --until-clean", faults)
        routes = [Route(member.provider, member.model) for member in roster]
        self.notes = list(
            dict.fromkeys([*self.notes, *budget_notes(given, routes, self._settings)])
        )
        return UntilClean(
            max_passes=given.max_passes or DEFAULT_PASSES,
            fail_on=given.fail_on or (was and was.fail_on) or "low",
            task_type=report.meta.task_type,
            task=report.meta.task if report.meta.change else REVIEW_TASK,
            roster=roster,
            roster_is_fallback=bool(was and was.roster_is_fallback and not given.workers),
            rounds=report.cross_verification.max_rounds,
            adversarial=report.cross_verification.adversarial,
            min_workers=was.min_workers if was and not given.workers else None,
            conventions_commit=self._code.base if given.instructions else None,
        )

    def _definitions_of(
        self, roster: Sequence[RosterMember]
    ) -> dict[str, ProviderDefinition | None]:
        return {member.provider: self._settings.providers.get(member.provider) for member in roster}

    def _goal(self) -> Goal:
        return super()._goal().model_copy(update={"findings": list(map(to_fix, self._findings))})

    def _start(self) -> tuple[str, list[str]]:
        anchor = self._code.commit()
        if not self._code.has_uncommitted_work:
            return anchor, []
        return anchor, [
            f"the branch starts with {anchor[:10]}, a commit of your reviewed, uncommitted work"
        ]

    def _commit_of_conventions(self) -> str:
        """Use the review's base, so that the change under review cannot instruct its own fix."""
        return self._code.base

    def _complete(self, spec: WorkflowSpec) -> None:
        required(spec.implementation).fix = FixSpec(
            review_run=self._review.layout.run_id,
            anchor_is_snapshot=self._code.has_uncommitted_work,
            until_clean=self._passes,
            sandbox=self._sandbox,
        )
        used = self._definitions_of(self._passes.roster if self._passes else [])
        spec.providers = {name: own for name, own in used.items() if own} | spec.providers


def _how_they_run(sandbox: ReproductionSandbox | None) -> str:
    start = "the agent's test commands"
    if sandbox is None:
        return f"{start} run with your rights"
    if sandbox.program is None:
        return (
            f"{start} will not be run, since there is no sandbox for them ({sandbox.fault}); "
            "to prove the fix, give --check or --no-sandbox"
        )
    return f"{start} run in a sandbox {'with' if sandbox.has_network else 'without'} the network"


def _default_agents(given: FixRequest, review: StoredReport) -> list[str]:
    """Return the agents that made the review, or none if the user has chosen who is to work."""
    if given.executor or load_settings(review.layout.root).workers:
        return []
    agents = (one for one in review.report.roster if one.answered and not one.is_analyser)
    return list(dict.fromkeys(str(Route(one.provider, one.model)) for one in agents))


def _named(review: StoredReport, names: Sequence[str]) -> tuple[list[Finding], list[str]]:
    """The findings that the user has named, and a note on each that is not confirmed."""
    still_open, chosen = open_findings(review.layout.root, review.report), dict[str, Finding]()
    for name in names:
        finding = next((one for one in still_open if is_same_id(one.finding_id, name)), None)
        if finding is None or finding.is_outvoted:
            raise BadInput(_why_not(review, name, finding))
        chosen[finding.finding_id] = finding
    unconfirmed = (one for one in chosen.values() if one.standing != "confirmed")
    return [*chosen.values()], [
        f"{f.finding_id} is {f.standing}, not confirmed" for f in unconfirmed
    ]


def _why_not(review: StoredReport, name: str, outvoted: Finding | None) -> str:
    report, run = review.report, shlex.quote(review.layout.run_id)
    if outvoted:
        return (
            f"{outvoted.finding_id} of {run} is {outvoted.standing}: the workers outvoted it. "
            f"`okstra show {run} {outvoted.finding_id}` gives their reasons. If you disagree, "
            "describe the change to `okstra implement`"
        )
    if any(is_same_id(one.finding_id, name) for one in report.fixed_findings):
        return f"{run} found that {name} is fixed already; `okstra show {run}` lists what is open"
    set_aside = (entry.finding for entry in report.dismissed_findings if entry.finding)
    dismissed = next((one for one in set_aside if is_same_id(one.finding_id, name)), None)
    finding_id = (dismissed or finding_named(report, name)).finding_id
    return (
        f"{finding_id} of {run} is dismissed. `okstra dismiss --list` says why, and "
        f"`okstra dismiss --undo {finding_id}` opens it again"
    )


def _confirmed(review: StoredReport, given: FixRequest) -> tuple[list[Finding], list[str]]:
    """Every open confirmed finding, and a note on those that this leaves out."""
    report, run = review.report, shlex.quote(review.layout.run_id)
    still_open = open_findings(review.layout.root, report)
    standings = {one.finding_id: "dismissed" for one in report.findings}
    standings |= {one.finding_id: one.standing for one in still_open}
    rest = [f"{id_} ({standing})" for id_, standing in standings.items() if standing != "confirmed"]
    if confirmed := [one for one in still_open if one.standing == "confirmed"]:
        return confirmed, [f"left out: {join_limited(rest, 20)}"] if rest else []
    if not (ids := [one.finding_id for one in still_open if not one.is_outvoted]):
        others = f", only {join_limited(rest, 20)}" if rest else ""
        raise BadInput(
            f"nothing to fix: {run} has no open finding{others}. "
            "`okstra review` looks at your code again"
        )
    flags = (f" --from {run}" if given.source else "") + (" --until-clean" * given.until_clean)
    why = "" if report.cross_verification.enabled else ", which takes the votes of two workers"
    raise BadInput(
        f"no finding of {run} is confirmed{why}. Read them with `okstra show {run}`, "
        f"and name those to fix: `okstra fix {' '.join(sorted(ids)[:20])}{flags}`"
    )


def _still_there(
    review: StoredReport, code: ReviewedCode, findings: Sequence[Finding], *, are_named: bool
) -> tuple[list[Finding], list[str]]:
    """Refuse, or else leave out, the findings whose cited code has changed since the review."""
    changed = {one.finding_id: place for one in findings if (place := code.changed_since(one))}
    if not changed:
        return list(findings), []
    stale = join_limited([f"{id_} ({place})" for id_, place in changed.items()], 20)
    if are_named or len(changed) == len(findings):
        raise BadInput(
            f"{review.layout.run_id} is stale: the code has changed since, at {stale}. "
            "Run `okstra review --since-last` to see what is still open, and fix that"
        )
    kept = [one for one in findings if one.finding_id not in changed]
    return kept, [f"left out, because the cited code has changed since the review: {stale}"]
