"""Starting a worker in a new session, without the slot's signal handling or open files."""

import errno
import os
import signal

from okstra.process import wire
from okstra.process.table import FAST_PATHS

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_DEFAULT_SIGNALS = [
    int(signum)
    for signum in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
    if signum in _IGNORED_BY_PYTHON or signal.getsignal(signum) != signal.SIG_IGN
]
"""All but those that our dispatcher ignores. libc would first ask about each that is not listed."""


def spawn(launch: wire.Launch, stdout: int, stderr: int) -> int:
    """Start the worker, and return its pid. Its stdin is a file, so no pipe can break or fill."""
    env = launch.env
    os.chdir(launch.cwd)
    program = _find_program(launch.argv[0], env.get("PATH", os.defpath))
    if FAST_PATHS:
        try:
            return os.posix_spawn(
                program,
                launch.argv,
                env,
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, launch.stdin_path, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, stdout, 1),
                    (os.POSIX_SPAWN_DUP2, stderr, 2),
                ],
                setsid=True,
                setsigdef=_DEFAULT_SIGNALS,
            )
        except NotImplementedError:  # A Python built for an old libc, as conda's is, lacks setsid.
            pass
    return _spawn_portably(program, launch, stdout, stderr)


def _spawn_portably(program: str, launch: wire.Launch, stdout: int, stderr: int) -> int:
    import subprocess  # Only here, as it costs every slot memory and every job time.

    with open(launch.stdin_path, "rb", buffering=0) as stdin:
        worker = subprocess.Popen(
            launch.argv,
            executable=program,
            env=launch.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    worker.returncode = 0  # The slot reaps it, so `subprocess` must never try to.
    return worker.pid


def _find_program(name: str, search_path: str) -> str:
    """Search the job's PATH. `posix_spawnp` would search ours."""
    if "/" in name:
        return name
    for folder in search_path.split(":"):
        path = f"{folder or '.'}/{name}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "not found on PATH", name)
