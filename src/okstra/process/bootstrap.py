"""The command lines that start a guardian, and the holder of a pane."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

PYTHON = (sys.executable, f"-Xutf8={int(sys.getfilesystemencoding() == 'utf-8')}")
"""An interpreter that encodes paths as this one does, in a pane with another locale too."""


def guardian_argv(workers_lock: Path, control_fd: str) -> list[str]:
    return _argv_of("guardian", [str(workers_lock), control_fd])


def holder_argv(address: str, variables: Sequence[str]) -> list[str]:
    return _argv_of("holder", [address, *variables])


def _argv_of(module: str, arguments: Sequence[str]) -> list[str]:
    """-I keeps a project's `json.py` or `okstra.py` out. -S keeps the interpreter small."""
    packages = map(importlib.util.find_spec, ("okstra", "psutil"))
    homes = [str(Path(spec.origin).parents[1]) for spec in packages if spec and spec.origin]
    code = (
        f"import sys; sys.path += [sys.argv.pop(1) for _ in range({len(homes)})]; "
        f"from okstra.process.{module} import main; main()"
    )
    return [*PYTHON, "-I", "-S", "-c", code, *homes, *arguments]
