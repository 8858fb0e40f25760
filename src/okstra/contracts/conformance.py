"""The conformance manifest and its results, which say whether each stage works for real.

People also write these files by hand, so the models accept several spellings of a value.
"""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from okstra.contracts import fields as f
from okstra.contracts.base import FORMAT_VERSION, Model

QaOverall = Literal["PASS", "FAIL", "MISSING"]


def _as_text(value: object) -> object:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return ", ".join(value)
    return str(value) if type(value) in (int, float) else value


def _as_statuses(value: object) -> object:
    """Read each requirement's status.

    The forms `{id: {status}}` and `[{id, status}]` are accepted too, so that a FAIL in them is not
    overlooked.
    """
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


_LooseText = Annotated[str | None, BeforeValidator(_as_text)]
_Names = Annotated[f.Paths, BeforeValidator(lambda value: [] if value is None else value)]


class SkipRecord(Model):
    """A record of why a stage skips its conformance script.

    It counts only if every key is given. An incomplete one still loads, so that the error can name
    the missing keys.
    """

    @property
    def missing_keys(self) -> list[str]:
        return [key for key, value in self.model_dump().items() if not (value or "").strip()]


class Exemption(SkipRecord):
    """A declaration that a stage has nothing that a script could test."""

    reason: _LooseText = None
    declared_at: _LooseText = None


class EntryWaiver(SkipRecord):
    """A person's permission for a stage to proceed untested."""

    acknowledged_by: _LooseText = None
    reason: _LooseText = None
    at: _LooseText = None
    scope: _LooseText = None


class ManifestEntry(Model):
    """One stage in the conformance manifest: its script, or the reason that it has none."""

    stage_key: str = Field(
        pattern=r"-stage-[0-9]{1,9}$", description='a name that ends in "-stage-<N>"'
    )
    script: str | None = None
    requirement_ids: _Names = Field(default_factory=list)
    changed_paths: _Names = Field(default_factory=list)
    """The paths that the stage's diff touches, from the project root."""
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
        """The name of the stage's result file, which lies beside the manifest."""
        return f"result-stage-{self.stage}.json"


class Manifest(Model):
    """The conformance manifest, which has an entry for each stage."""

    schema_version: _LooseText = FORMAT_VERSION
    entries: list[ManifestEntry] = Field(description='a list of objects, each with a "stageKey"')


class StageQaResult(Model):
    """The result of one stage's conformance script, stored as `result-stage-<N>.json`."""

    schema_version: _LooseText = FORMAT_VERSION
    overall: QaOverall = Field(description='"PASS", "FAIL" or "MISSING"')
    requirements: Annotated[dict[str, str], BeforeValidator(_as_statuses)] = Field(
        default_factory=dict, description='"PASS" or "FAIL" for each requirement\'s id'
    )
    exit_code: f.WholeNumber | None = None
    commit: str | None = None
    message: str | None = None
    """Why the script failed, if the other keys do not show it."""

    @property
    def failed_requirements(self) -> list[str]:
        return [name for name, status in self.requirements.items() if status == "FAIL"]
