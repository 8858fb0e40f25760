"""The parts of a prompt that depend on the run. `run` and `agent-prompt` share them."""

from okstra.contracts.findings import Expectation
from okstra.contracts.inquiry import Inquiry, Seat
from okstra.prompts.bodies import Brief
from okstra.prompts.frame import Headers
from okstra.store.layout import RunLayout


def headers_for(layout: RunLayout, worker_id: str, model: str | None, cwd: str = ".") -> Headers:
    root, paths = layout.root, layout.worker(worker_id)
    return Headers(
        project_root=str(root / cwd),
        prompt=str(root / paths.prompt),
        result=str(root / paths.result),
        audit=str(root / paths.audit),
        errors_log=str(layout.errors_log),
        errors_sidecar=str(root / paths.errors),
        model=model,
    )


def brief_of(inquiry: Inquiry) -> Brief:
    return Brief(
        inquiry.task_type, inquiry.task, inquiry.language, inquiry.change, inquiry.reproduce
    )


def analysis_expected_of(seat: Seat) -> Expectation:
    return Expectation(kind="sarif" if seat.is_analyser else "analysis")


def dispatch_kind_of(duty: str) -> str:
    return "initial" if duty == "analysis" else duty
