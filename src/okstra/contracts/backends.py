"""The table of backends.

It is here, and not in `okstra.backends`, because the names are part of the stored formats: the
schemas, the `--backend` flag and the messages about a wrong name are all made from it.
"""

from typing import TYPE_CHECKING, Literal

DEFAULT_BACKEND = "cli-wrapper"

BACKENDS: dict[str, str] = {
    DEFAULT_BACKEND: "okstra.backends.child:open_child_backend",
    "tmux-pane": "okstra.backends.pane:open_tmux_backend",
    "cmux-pane": "okstra.backends.cmux_pane:open_cmux_backend",
    "ray": "okstra.backends.ray.backend:RayBackend",
}
"""For each name, the callable that makes the backend from a `BackendContext`."""

if TYPE_CHECKING:
    BackendName = str  # A type checker cannot evaluate a `Literal` that is made from a table.
else:
    BackendName = Literal[*BACKENDS]

*_FIRST, _LAST = (f'"{name}"' for name in BACKENDS)
EXPECTED_BACKEND = f"{', '.join(_FIRST)} or {_LAST}"
