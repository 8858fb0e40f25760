"""Reads a conformance manifest, and the result files that lie beside it."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.conformance import Manifest, ManifestEntry, StageQaResult
from okstra.contracts.step_files import read_model
from okstra.implementation.rules.conformance import UnreadableResult
from okstra.util.errors import BadInput, Fault
from okstra.util.text import one_line


def read_manifest(path: Path) -> Manifest:
    manifest = read_model(path, Manifest)
    # Otherwise one script's PASS would let both through.
    users = Counter(entry.result_name for entry in manifest.entries)
    faults = [
        Fault(f"{count} entries would share {name}; give each its own stage", key="entries")
        for name, count in users.items()
        if count > 1
    ]
    if faults:
        raise BadInput.listing(str(path), faults)
    return manifest


def read_result(
    manifest_path: Path, entry: ManifestEntry
) -> StageQaResult | UnreadableResult | None:
    """Read a stage's result file. Returns None if there is no such file."""
    path = manifest_path.parent / entry.result_name
    if not os.path.lexists(path):
        return None
    if not os.path.isfile(path):
        return UnreadableResult("it is not a file")
    try:
        return read_model(path, StageQaResult)
    except BadInput as error:
        reason = "; ".join(map(str, error.faults)) or str(error).replace(str(path), "the file")
        return UnreadableResult(one_line(reason))


def read_path_list(source: str) -> list[str]:
    """What `git diff --name-only` printed, with or without `-z`. "-" is stdin."""
    if source != "-":
        text = documents.read_file(Path(source))
    else:
        text = documents.read_stream(sys.stdin.buffer, "stdin") if sys.stdin else ""
    return re.findall(r"[^\0\r\n]+", text)
