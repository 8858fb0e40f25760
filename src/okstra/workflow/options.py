"""How a run of any task type goes, and the faults that any request for one can have."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat

from okstra.contracts.backends import BackendName
from okstra.contracts.batch import Route
from okstra.contracts.fields import MAX_AMOUNT, is_task_key
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS, EXPECTED_TASK_KEY, Access, Budget
from okstra.contracts.translation import (
    EXPECTED_CODE,
    needs_translator,
    standard_code,
    working_language,
)
from okstra.contracts.workflow_spec import WORKFLOW_VERSION
from okstra.intake.budgets import blind_spots
from okstra.intake.config import MergedConfig
from okstra.util.errors import Fault
from okstra.util.text import quoted

MAX_TASK_CHARACTERS = 1_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    """The options that every run has, whatever its task type."""

    budget_usd: NonNegativeFloat | None = None
    language: str = "en"
    """The code of the report's language. Any but English and Korean takes a translator."""
    backend: BackendName = "cli-wrapper"
    trace: bool = True
    keep_panes: bool = False
    timeout_seconds: NonNegativeFloat = DEFAULT_TIMEOUT_SECONDS
    """For one attempt of a job."""
    access: Access | None = None
    """What the agents may do. By default reviewers read, and executors have a shell if they can."""
    network: bool = False
    sandbox: bool = True
    mcp_config: str | Path | None = None
    """A file that names MCP servers for the agents."""

    @property
    def translate_to(self) -> str | None:
        """The language as its standard code, if it takes a translator."""
        code = standard_code(self.language)
        return code if code and needs_translator(code) else None

    def as_spec_fields(self) -> dict[str, Any]:
        """As keys of a `WorkflowSpec`."""
        return {
            "workflow_version": WORKFLOW_VERSION,
            "budget": Budget(usd=self.budget_usd and min(self.budget_usd, MAX_AMOUNT)),
            "language": working_language(standard_code(self.language) or ""),
            "translate_to": self.translate_to,
            "backend": self.backend,
            "trace": self.trace,
            "keep_panes": self.keep_panes,
            "timeout_seconds": min(self.timeout_seconds, MAX_AMOUNT),
        }


def budget_notes(options: RunOptions, routes: Iterable[Route], settings: MergedConfig) -> list[str]:
    """Say whose cost the budget will not count."""
    budget = options.as_spec_fields()["budget"]
    return blind_spots(budget, routes, settings.providers, settings.prices)


def task_faults(task: str, key: str = "TASK") -> Iterator[Fault]:
    if not task.strip():
        yield Fault(f"the {key.lower()} is empty", key=key)
    if len(task) > MAX_TASK_CHARACTERS:
        yield Fault(f"longer than the limit of {MAX_TASK_CHARACTERS:,} characters", key=key)


def language_faults(language: str) -> Iterator[Fault]:
    if standard_code(language) is None:
        yield Fault(f"found {quoted(language)}, expected {EXPECTED_CODE}", key="--lang")


def task_key_faults(task_key: str) -> Iterator[Fault]:
    if not is_task_key(task_key):
        yield Fault(f"found {quoted(task_key)}, expected {EXPECTED_TASK_KEY}", key="--task-key")
