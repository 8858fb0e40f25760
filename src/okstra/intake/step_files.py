"""Reading the JSON files that a lead hands to a step."""

from pathlib import Path

from okstra.errors import BadInput, Fault
from okstra.intake.validation import Faults, M, format_path
from okstra.store import documents


def read_model(path: Path, model: type[M]) -> M:
    """The file as a `model`, or a refusal that lists every fault."""
    document = documents.parse_json_object(documents.read_file(path), str(path))
    faults = Faults(Fault(flaw, key=format_path(at)) for at, flaw in document.flaws)
    value = faults.validate(model, document.value).model
    if faults or value is None:
        raise BadInput.listing(str(path), faults)
    return value
