"""The command line that starts a guardian."""

import importlib.util
import sys
from pathlib import Path

PYTHON = (sys.executable, f"-Xutf8={int(sys.getfilesystemencoding() == 'utf-8')}")
"""An interpreter that encodes paths as this one does, in a pane with another locale too."""

_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[1:-2]; from okstra.process.guardian import main; main()"
)


def guardian_argv(workers_lock: Path, address: str) -> list[str]:
    """-I keeps a project's `json.py` or `okstra.py` out. -S keeps the interpreter small."""
    packages = map(importlib.util.find_spec, ("okstra", "psutil"))
    homes = [str(Path(spec.origin).parents[1]) for spec in packages if spec and spec.origin]
    return [*PYTHON, "-I", "-S", "-c", _BOOTSTRAP, *homes, str(workers_lock), address]
