"""A node's stand-ins for the files and the environment of the supervisor's machine."""

import hashlib
import os
import shutil
import stat
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from okstra.backends.ray.remote_launch import PACKAGE_FOLDER, RemoteLaunch, in_this_locale
from okstra.process import wire
from okstra.util import files
from okstra.util.forge_tokens import without_forge_tokens
from okstra.util.scratch import ScratchFolder

CHUNK_BYTES = 96 * 1024
"""Under 100 KiB, Ray sends a value with the call, and not through its object store."""

# A lead that started the node leaves the first, and Ray sets the others for itself.
_NOT_FOR_WORKERS = ("CLAUDECODE", "PYTHONBREAKPOINT", "SPT_NOENV")


class ResultFile(NamedTuple):
    """The SHA-256 digest and the permissions of a result that waits on a node."""

    digest: bytes
    mode: int


class RemoteOutputs(NamedTuple):
    """What a worker has left on its node's disk."""

    result: ResultFile | None
    result_is_irregular: bool
    """It made a folder, a pipe or the like in the result's place."""
    wrote_outside: bool
    """It left a file in the empty folder that it was started in."""


class NodeFiles:
    """The prompt, the result and the starting folder of the attempt that now runs on a node."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._outside: ScratchFolder | None = None
        self._result: Path | None = None
        self._result_before: object = None
        self._reader: BinaryIO | None = None

    def add_to_prompt(self, path: str, chunk: bytes) -> None:
        self._folder.mkdir(exist_ok=True)
        with self._stand_in(in_this_locale(path)).open("ab") as prompt:
            prompt.write(chunk)

    def prepare(self, order: RemoteLaunch) -> wire.Launch:
        order = order.in_this_locale()
        launch = order.launch
        self._folder.mkdir(exist_ok=True)
        cwd = str(self._make_outside()) if order.starts_outside else launch.cwd
        os.stat(cwd)  # Or making the result's folder could make a missing project appear.
        result = Path(order.result_path)
        self._result = result if order.keeps_result_path else self._stand_in(result)
        self._result.parent.mkdir(parents=True, exist_ok=True)
        self._result_before = files.fingerprint(self._result)
        stdin = self._stand_in(launch.stdin_path)
        here = {
            "PWD": cwd,
            "OKSTRA_PROMPT_PATH": str(self._stand_in(order.prompt_path)),
            "OKSTRA_RESULT_PATH": str(self._result),
        }
        argv = [_in_our_package(word, order.package_folder) for word in launch.argv]
        if argv[1:3] == ["-I", "-S"] and argv[3:] and argv[3].startswith(PACKAGE_FOLDER):
            argv[0] = sys.executable  # It is a script of okstra's, such as the ACP bridge.
        if order.prompt_path:  # A provider's command may have had `{promptPath}` in it.
            argv = [word.replace(order.prompt_path, here["OKSTRA_PROMPT_PATH"]) for word in argv]
        return launch._replace(
            argv=argv,
            cwd=cwd,
            env=_node_environment(order) | launch.env | here,
            stdin_path=str(stdin) if stdin.exists() else os.devnull,
            log_path=os.devnull,
            relay=True,
        )

    def outputs(self) -> RemoteOutputs:
        wrote_outside = self._outside is not None and any(self._outside.path.glob("*"))
        found = files.stat_or_none(self._result) if self._result else None
        is_irregular = found is not None and not stat.S_ISREG(found.st_mode)
        return RemoteOutputs(self._open_result(), is_irregular, wrote_outside)

    def read_result(self) -> bytes:
        return self._reader.read(CHUNK_BYTES) if self._reader else b""

    def clear_away(self) -> None:
        if self._reader:
            self._reader.close()
        if self._outside:
            self._outside.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._reader = self._outside = self._result = None

    def _open_result(self) -> ResultFile | None:
        """Open the result for `read_result`, if this attempt has written one."""
        path = self._result
        if not (path and files.modified_at(path)) or files.fingerprint(path) == self._result_before:
            return None
        with suppress(OSError):
            self._reader = reader = path.open("rb")
            digest = hashlib.file_digest(reader, "sha256").digest()
            reader.seek(0)
            return ResultFile(digest, stat.S_IMODE(os.fstat(reader.fileno()).st_mode) & 0o777)
        return None

    def _stand_in(self, path: str | Path) -> Path:
        return self._folder / os.path.basename(path)

    def _make_outside(self) -> Path:
        """In the home folder, since the CLI would also obey what anybody may put in /tmp."""
        (parent := Path.home() / ".okstra/outside").mkdir(parents=True, exist_ok=True)
        self._outside = ScratchFolder(parent)
        self._outside.path.chmod(0o500)
        return self._outside.path


def _in_our_package(word: str, their_folder: str) -> str:
    is_in_theirs = word.startswith(their_folder)
    return PACKAGE_FOLDER + word.removeprefix(their_folder) if is_in_theirs else word


def _node_environment(order: RemoteLaunch) -> dict[str, str]:
    """Return the node's environment less Ray's variables, which may hold the cluster's token."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    for name in _NOT_FOR_WORKERS:
        env.pop(name, None)
    if not order.inherits_forge_tokens:
        env = without_forge_tokens(env)
    # The analysers may be installed beside okstra.
    return env | {"PATH": os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])}
