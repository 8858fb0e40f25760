"""What says whether each stage works against the real thing. People write these files too."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from okstra.contracts import fields as f
from okstra.contracts.base import FORMAT_VERSION, Model

QaOverall = Literal["PASS", "FAIL", "MISSING"]


def _as_words(value: object) -> object:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return ", ".join(value)
    return str(value) if type(value) in (int, float) else value


def _as_statuses(value: object) -> object:
    """Also reads `{id: {status}}` and `[{id, status}]`, so that no FAIL in those is overlooked."""
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        rows = [(str(row.get("id", number)), row) for number, row in enumerate(value, 1)]
    elif isinstance(value, dict):
        rows = list(value.items())
    else:
        return {} if value is None else value
    statuses: dict[str, object] = {}
    for name, row in rows:
        status = row.get("status") if isinstance(row, dict) else row
        if statuses.get(name) != "FAIL":
            statuses[name] = status.strip().upper() if isinstance(status, str) else status
    return statuses


_Words = Annotated[str | None, BeforeValidator(_as_words)]
_Names = Annotated[f.Paths, BeforeValidator(lambda value: [] if value is None else value)]


class Excuse(Model):
    """It counts only with every key. One that lacks some still loads, so that we can name them."""

    @property
    def missing_keys(self) -> list[str]:
        return [key for key, value in self.model_dump().items() if not (value or "").strip()]


class Exemption(Excuse):
    """The stage has nothing that a script could test."""

    reason: _Words = None
    declared_at: _Words = None


class EntryWaiver(Excuse):
    """A person lets the stage proceed untested."""

    acknowledged_by: _Words = None
    reason: _Words = None
    at: _Words = None
    scope: _Words = None


class ManifestEntry(Model):
    stage_key: str = Field(
        pattern=r"-stage-[0-9]{1,9}$", description='a name that ends in "-stage-<N>"'
    )
    script: str | None = None
    requirement_ids: _Names = Field(default_factory=list)
    changed_paths: _Names = Field(default_factory=list)
    """What the stage's diff touches, from the project root."""
    exemption: Exemption | None = Field(
        default=None, description='an object with "reason" and "declaredAt"'
    )
    waiver: EntryWaiver | None = Field(
        default=None, description='an object with "acknowledgedBy", "reason", "at" and "scope"'
    )

    @property
    def stage(self) -> int:
        return int(self.stage_key.rpartition("-")[2])

    @property
    def result_name(self) -> str:
        """Of the file beside the manifest."""
        return f"result-stage-{self.stage}.json"


class Manifest(Model):
    schema_version: _Words = FORMAT_VERSION
    entries: list[ManifestEntry] = Field(description='a list of objects, each with a "stageKey"')


class StageQaResult(Model):
    """A `result-stage-<N>.json`."""

    schema_version: _Words = FORMAT_VERSION
    overall: QaOverall = Field(description='"PASS", "FAIL" or "MISSING"')
    requirements: Annotated[dict[str, str], BeforeValidator(_as_statuses)] = Field(
        default_factory=dict, description='"PASS" or "FAIL" for each requirement\'s id'
    )
    exit_code: f.WholeNumber | None = None
    commit: str | None = None
    message: str | None = None
    """Why it failed, where the other keys cannot say."""

    @property
    def failed_requirements(self) -> list[str]:
        return [name for name, status in self.requirements.items() if status == "FAIL"]
