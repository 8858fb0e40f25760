"""A prompt's `.meta.json`, which a job may name instead of repeating it, and must agree with."""

import os
from pathlib import Path
from typing import Any

from okstra.contracts.step_files import read_model
from okstra.contracts.workflow_spec import PromptMeta
from okstra.util.errors import BadInput, Fault
from okstra.util.text import quoted

_PATH_KEYS = ("promptPath", "resultPath")


def meta_path_of(prompt: Path) -> Path:
    return prompt.with_name(f"{prompt.name.removesuffix('.md')}.meta.json")


def read_meta(raw_job: dict[str, Any], root: Path) -> PromptMeta | None:
    """Read the metadata that the job names, or else the file that lies beside its prompt."""
    named, prompt = raw_job.get("metaPath"), raw_job.get("promptPath")
    if isinstance(named, str) and named and "\0" not in named:
        return read_model(root / named, PromptMeta, regular_only=True)
    if (
        isinstance(prompt, str)
        and Path(prompt).name
        and os.path.isfile(beside := meta_path_of(root / prompt))
    ):
        return read_model(beside, PromptMeta)
    return None


def with_meta(
    raw_job: dict[str, Any], label: str, root: Path, faults: list[Fault]
) -> tuple[dict[str, Any], PromptMeta | None]:
    """Fill in a job from its metadata, adding a fault for each value on which they disagree."""
    try:
        meta = read_meta(raw_job, root)
    except BadInput as error:
        faults.append(Fault(str(error), label, "metaPath"))
        return raw_job, None
    if meta is None:
        return raw_job, None
    stated = meta.model_dump(exclude={"schema_version", "run_id", "prompt_digest", "expects"})
    job = {key: value for key, value in raw_job.items() if value is not None}
    if "model" in job:
        job.setdefault("modelExecutionValue", job.pop("model"))
    for key, value in stated.items():
        if key in job and not _same(root, key, job[key], value):
            found, expected = quoted(job[key], 200), quoted(value, 200)
            message = f"the job says {found}, but its metadata says {expected}"
            faults.append(Fault(message, label, key, found, expected))
    del stated["resultPath"]  # The job gets that result path anyway.
    return {key: value for key, value in job.items() if key != "resultPath"} | stated, meta


def _same(root: Path, key: str, ours: object, theirs: object) -> bool:
    if key in _PATH_KEYS and isinstance(ours, str):
        return os.path.normpath(root / ours) == os.path.normpath(root / str(theirs))
    return ours == theirs
