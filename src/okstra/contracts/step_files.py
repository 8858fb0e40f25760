"""Reading a JSON file as a model: a report, or a file that a lead passes to a step command."""

import re
from collections.abc import Iterable
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.validation import Faults, M
from okstra.util.errors import BadInput
from okstra.util.files import real_path

_GROUPS_OF_A_RUN = re.compile(r"convergence-groups-(?P<suffix>.+)\.json")


def read_model(path: Path, model: type[M], *, regular_only: bool = False) -> M:
    """Read a JSON file as a `model`. Raises `BadInput` with every fault if it is not one."""
    text = documents.read_file(path, regular_only=regular_only)
    document = documents.parse_json_object(text, str(path))
    faults = Faults.of_flaws(document.flaws)
    value = faults.validate(model, document.value).model
    if faults or value is None:
        raise BadInput.listing(str(path), faults)
    return value


def results_beside(groups_path: Path, workers: Iterable[str]) -> dict[str, str | None]:
    """Read each worker's result, if the groups file is in a run's `state` folder."""
    folder = real_path(groups_path.parent)
    name = _GROUPS_OF_A_RUN.fullmatch(groups_path.name)
    if name is None or folder.name != "state":
        return {}
    paths = {w: folder.parent / f"worker-results/{w}-{name['suffix']}.md" for w in workers}
    return {
        worker: path.read_text("utf-8", errors="replace") if path.is_file() else None
        for worker, path in paths.items()
    }
