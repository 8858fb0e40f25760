"""The generator of `schemas/`. Run it as `python -m okstra.contracts.schemas FOLDER`."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from okstra.contracts import (
    applying,
    config,
    conformance,
    convergence,
    costs,
    dismissals,
    events,
    handoff_schemas,
    jobs,
    machine,
    plan_gate,
    planning,
    probes,
    pull_requests,
    receipt,
    records,
    registry,
    report,
    rows,
    summary,
    workflow_spec,
)

DOCUMENTS: dict[str, Any] = {
    "jobs": jobs.Batch | list[jobs.Job],
    "config": config.Config,
    "event": events.AnyEvent,
    "team-state": rows.TeamState,
    "snapshot": rows.Snapshot,
    "summary": summary.Summary,
    "liveness": probes.LivenessReport,
    "status-sidecar": records.StatusSidecar,
    "error-record": records.ErrorRecord,
    "errors-sidecar": records.ErrorsSidecar,
    "job-environments": records.JobEnvironments,
    "request": records.RequestRecord,
    "active-run": records.ActiveRun,
    "ps": machine.RunList,
    "machine-claims": machine.Claimant,
    "cost-record": costs.CostRecord,
    "cost-report": costs.CostReport,
    "prompt-meta": workflow_spec.PromptMeta,
    "convergence-groups": convergence.Groups,
    "convergence-work-state": convergence.WorkState,
    "convergence-round-plan": convergence.RoundPlan,
    "convergence-round-results": convergence.RoundResults,
    "convergence-critic-results": convergence.CriticResults,
    "convergence-critic-batch": convergence.CriticBatch,
    "convergence-final-state": convergence.FinalState,
    "final-report": report.Report,
    "dismissed": dismissals.DismissedFile,
    "comment-marker": pull_requests.CommentMarker,
    "consumer": receipt.StageRecord,
    "conformance-manifest": conformance.Manifest,
    "conformance-result": conformance.StageQaResult,
    "worktree-registry": registry.WorktreeRegistry,
    "apply-intent": applying.ApplyIntent,
    "apply-result": applying.ApplyResult,
    "plan-draft": planning.Draft,
    "plan-items": plan_gate.PlanQueue,
    "plan-body-verification": plan_gate.PlanHistory,
    "plan-approval": plan_gate.Approval,
}

RELEASED_NAMES = {
    "CriticCandidate": "Candidate",
    "GroupedFinding": "Group",
    "ImplementationSpec": "ImplementationTerms",
    "PlanningSpec": "PlanningTerms",
    "PullRequestText": "PullRequest",
    "ReleaseSpec": "ClosingTerms",
    "RoleRoutes": "Casting",
    "RosterMember": "Seat",
    "StageGoal": "Unit",
    "StageRecord": "Consumer",
    "VerifiedCommit": "Proven",
    "WorkflowResult": "Upshot",
    "WorkflowSpec": "Inquiry",
}
"""The name that a class has in the schemas, where it was released under another than its own.

Other programs refer to `#/$defs/NAME`, and generate their types from the titles.
"""
_RENAMED = re.compile(rf'(?<=["/])({"|".join(RELEASED_NAMES)})(?=")')


def render_schemas() -> dict[str, str]:
    """Return the text of each schema, by file name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {name: TypeAdapter(model).json_schema() for name, model in DOCUMENTS.items()}
    schemas |= {"handoff": handoff_schemas.HANDOFF, "handoff-manifest": handoff_schemas.MANIFEST}
    return {f"{name}.schema.json": _as_text(dialect | schema) for name, schema in schemas.items()}


def _as_text(schema: dict[str, Any]) -> str:
    names = [RELEASED_NAMES.get(name, name) for name in schema.get("$defs", ())]
    assert len(names) == len(set(names)), "a class has the name that another was released under"
    return _RENAMED.sub(lambda found: RELEASED_NAMES[found[1]], json.dumps(schema, indent=2)) + "\n"


if __name__ == "__main__":
    for file_name, text in render_schemas().items():
        Path(sys.argv[1], file_name).write_text(text, "utf-8")
