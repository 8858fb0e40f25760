"""A private temporary folder that is removed even if the process that made it is killed."""

import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio

from okstra.util.threads import in_thread

SOCKET_PARENT = "/tmp"
"""For a folder of sockets. Their paths hold only about 100 bytes, which $TMPDIR may use up."""

# The keeper makes the folder itself, so there is no moment at which nobody would remove it.
# It is a subshell, because Ray kills the direct children of a worker that it ends.
_KEEPER = """
trap '' HUP INT PIPE TERM
(
    folder=$(mktemp -d "$0/okstra-XXXXXXXX" 2>&1) || { printf '%s\\n' "$folder"; exit 1; }
    printf '%s\\n' "$folder"
    read -r _
    rm -rf "$folder" || { chmod -R u+rwx "$folder"; rm -rf "$folder"; }
)
exit
"""


class ScratchFolder:
    """A temporary folder that a small shell process removes once `lifeline` is closed.

    That takes every copy of `lifeline`: the one here, and any that a child process was given.
    """

    def __init__(self, parent: Path | str) -> None:
        its_end, our_end = os.pipe()
        self.lifeline = open(our_end, "wb")  # noqa: SIM115
        try:
            self._keeper = subprocess.Popen(
                ["/bin/sh", "-c", _KEEPER, parent],
                stdin=its_end,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                start_new_session=True,  # A kill of our process group must leave it to clean up.
            )
        finally:
            os.close(its_end)
        assert self._keeper.stdout
        with self._keeper.stdout as answer:
            said = os.fsdecode(answer.readline()).rstrip("\n")
        if not os.path.isdir(said):
            self.close()
            raise OSError(None, f"no folder can be made in it ({said})", str(parent))
        self.path = Path(said)

    def close(self) -> None:
        """Remove the folder, and return once it is gone."""
        self.lifeline.close()
        self._keeper.wait()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A `ScratchFolder` in $TMPDIR, for code that may block."""
    folder = ScratchFolder(tempfile.gettempdir())
    try:
        yield folder.path
    finally:
        folder.close()


@asynccontextmanager
async def scratch_folder(parent: Path | str) -> AsyncIterator[Path]:
    """A `ScratchFolder` for the event loop, which must not wait for its process."""
    folder = await in_thread(ScratchFolder, parent)
    try:
        yield folder.path
    finally:
        # Shielded, because the folder may hold a key, which must be gone when the block ends.
        with anyio.CancelScope(shield=True):
            await in_thread(folder.close)
