"""Starting a worker, with nothing of the slot's own set-up about it."""

import errno
import os
import signal

from okstra.process import wire
from okstra.process.signals import ENDING_SIGNALS

_RESET_SIGNALS = (*ENDING_SIGNALS, *map(int, (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTSTP)))


def spawn(launch: wire.Launch, stdout: int, stderr: int) -> int:
    env = launch.env
    if launch.own_variables:
        env = env | {name: os.getenv(name, "") for name in launch.own_variables}
    os.chdir(launch.cwd)
    return os.posix_spawn(
        _find_program(launch.argv[0], env.get("PATH", os.defpath)),
        launch.argv,
        env,
        # The prompt is a file, so nothing has to be fed, and no pipe can break or fill.
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, launch.stdin_path, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, stdout, 1),
            (os.POSIX_SPAWN_DUP2, stderr, 2),
        ],
        setsid=True,
        setsigdef=_RESET_SIGNALS,
    )


def _find_program(name: str, search_path: str) -> str:
    """Search the job's PATH. `posix_spawnp` would search ours."""
    if "/" in name:
        return name
    for folder in search_path.split(":"):
        path = f"{folder or '.'}/{name}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "not found on PATH", name)
