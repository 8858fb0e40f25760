"""The part of an installation that is specific to this machine, in a folder that git ignores.

Its symlinks let a hook find okstra whatever the host's PATH is. Its receipt names the folders and
settings that `init` found empty, so that `--remove` can tell them from those that `init` made.
"""

import json
import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from okstra.util import files, log
from okstra.util.errors import OkstraError
from okstra.util.version import VERSION

_RECEIPT = "receipt.json"


def found_empty(folder: Path) -> set[str]:
    """Read from the receipt what was already empty before `init`."""
    with log.suppress(OSError, ValueError, KeyError, TypeError):
        return set(map(str, json.loads((folder / _RECEIPT).read_bytes())["foundEmpty"]))
    return set()


def write(folder: Path, empty: set[str]) -> None:
    programs = _programs()
    if not _is_ours(folder) and os.path.lexists(folder) and os.listdir(folder):
        raise OkstraError(f"{folder} is in the way; move it, and run `okstra init` again")
    receipt = {"schemaVersion": "1.0", "okstraVersion": VERSION, "foundEmpty": sorted(empty)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {_RECEIPT: json.dumps(receipt) + "\n", ".gitignore": "*\n"}.items():
        if files.read_tail(folder / name, len(text) + 1) != text:
            files.write_atomically(folder / name, text.encode())
    (folder / "bin").mkdir(exist_ok=True)
    for link in _links(folder):
        if link.readlink() not in programs:
            link.unlink()
    for program in programs:
        with suppress(FileExistsError):
            (folder / "bin" / program.name).symlink_to(program)


def remove(folder: Path) -> None:
    if not _is_ours(folder):
        return
    for path in (*_links(folder), folder / ".gitignore", folder / _RECEIPT):
        path.unlink(missing_ok=True)
    for emptied in (folder / "bin", folder):
        with suppress(OSError):
            emptied.rmdir()


def _is_ours(folder: Path) -> bool:
    return '"okstraVersion"' in files.read_tail(folder / _RECEIPT, 4096)


def _links(folder: Path) -> list[Path]:
    if (folder / "bin").is_symlink():
        return []  # Whatever lies behind it is not ours.
    return [path for path in folder.glob("bin/okstra*") if path.is_symlink()]


def _programs() -> list[Path]:
    beside_command = Path(sys.argv[0]).resolve().parent
    checkout = Path(__file__).parents[3] / "bin"
    for folder in (Path(sysconfig.get_path("scripts")), beside_command, checkout):
        if (folder / "okstra-python.sh").exists():
            return [folder / "okstra", *folder.glob("okstra-*.sh")]
    raise OkstraError(f"okstra's executables are not in {beside_command}; install okstra again")
