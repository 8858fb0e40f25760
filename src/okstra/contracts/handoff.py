"""The limits of the handoff format of Sortie-dogs 0.10.15, and what `okstra lint` reports."""

from typing import Any, Final, Literal, NamedTuple

from okstra.util.loose_json import KeyPath

VERSION: Final = "0.1.0"

LONGEST_ID: Final = 128
LONGEST_TITLE: Final = 160
LONGEST_OBJECTIVE: Final = 2000
LONGEST_PATH: Final = 512
LONGEST_REVISION: Final = 256
LONGEST_TEXT: Final = 1000

MAX_HANDOFF_BYTES: Final = 2 * 2**20
MAX_MANIFEST_BYTES: Final = 512 * 2**10
MAX_CHANGED_PATHS_BYTES: Final = 2**20
MAX_CHANGED_PATHS: Final = 10_000
MAX_ITEMS: Final = 10_000
MAX_DEPTH: Final = 32

ValidDocument = dict[str, Any]
"""A parsed handoff or manifest that is known to match its JSON Schema."""


class Diagnostic(NamedTuple):
    """One problem that `okstra lint` found. It never quotes a value, which may be a secret."""

    code: str
    place: KeyPath
    message: str
    severity: Literal["error", "warning"] = "error"

    @property
    def pointer(self) -> str:
        """The place as a JSON Pointer (RFC 6901)."""
        return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in self.place)
