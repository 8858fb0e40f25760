"""A server that has imported okstra once, and forks a real process for each command.

Imports and model building are most of what a command costs. A fork skips them, and still has its
own pid, environment, folder, standard streams, signals and exit status. It differs from an exec
in its parent, its command line as `ps` shows it, and the hash seed, which all forks share.
"""

import atexit
import gc
import importlib
import inspect
import json
import os
import pkgutil
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from functools import cache
from pathlib import Path

_START_UP_VARIABLES = ("LANG", "LC_", "LD_", "PYTHON", "TZ", "OKSTRA_PORTABLE")
"""Prefixes of the variables that are read before `main` runs, and so too early for a fork."""
SERVER_ENV = {"LANG": "C.UTF-8"}
_SUPPORTED_OPTIONS = {"cwd", "env", "stdin", "stdout", "stderr", "encoding", "preexec_fn"}
_NOT_WARMED = ("__main__", "mcp", "otlp", "ray", "testing")
"""Words in the names of the modules that run when imported, or that need an optional extra."""


class Limits(dict):
    """The one `preexec_fn` that a fork can have, such as `Limits({RLIMIT_FSIZE: 1024})`."""

    def __call__(self):
        for kind, most in self.items():
            resource.setrlimit(kind, (most, most))


def can_fork(options):
    """Whether a fork behaves as an exec would, given these options of `subprocess.Popen`."""
    early = {name: value for name, value in options["env"].items() if is_read_at_start_up(name)}
    can_prepare = isinstance(options.get("preexec_fn", Limits()), Limits)
    return early == SERVER_ENV and set(options) <= _SUPPORTED_OPTIONS and can_prepare


def is_read_at_start_up(variable):
    return variable.startswith(_START_UP_VARIABLES)


class ForkedCommand(subprocess.Popen):
    """A `Popen` whose process is a child of the server.

    The server reaps it only when `poll` asks, so its pid cannot be reused before we know its end.
    """

    def _execute_child(self, args, _executable, limits, _close, _pass, cwd, env, *rest):
        pipes = rest[3:9]
        stdin, _, _, stdout, _, stderr = pipes
        streams = [own if fd == -1 else fd for own, fd in enumerate((stdin, stdout, stderr))]
        command = {"argv": args, "cwd": os.fspath(cwd), "env": env}
        command["limits"] = list((limits or {}).items())
        self.pid = _server().ask({"fork": command}, streams)
        self._close_pipe_fds(*pipes)

    def poll(self):
        if self.returncode is None:
            self.returncode = _server().ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began, pause = time.monotonic(), 0.001
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(pause := min(pause * 1.5, 0.05))
        return self.returncode


class _Server:
    """Our end of the server. Each request and each reply is a line of JSON."""

    def __init__(self):
        self._socket, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, "-P", str(Path(__file__)), str(theirs.fileno())]
            self._process = subprocess.Popen(argv, env=SERVER_ENV, pass_fds=[theirs.fileno()])
        self._replies = self._socket.makefile("rb")
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(self, request, fds=()):
        line = json.dumps(request, default=os.fspath).encode() + b"\n"
        with self._lock:
            if sent := socket.send_fds(self._socket, [line[:1]], fds) if fds else 0:
                line = line[sent:]
            self._socket.sendall(line)
            reply = self._replies.readline()
        assert reply, "the fork server has died: run with --real-exec to see why"
        return json.loads(reply)

    def _stop(self):
        self._replies.close()
        self._socket.close()
        self._process.wait()


_server = cache(_Server)


def warm_up():
    """Do all that a command would do lazily, and that does not depend on where it runs."""
    import anyio
    import jinja2

    import okstra
    from okstra.contracts.base import Model

    names = [module.name for module in pkgutil.walk_packages(okstra.__path__, "okstra.")]
    names = [name for name in names if not any(word in name for word in _NOT_WARMED)]
    modules = list(map(importlib.import_module, names))
    models = [Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    for function in {f for module in modules for f in vars(module).values() if _is_lazy_value(f)}:
        if isinstance(value := function(), jinja2.Environment):
            for template in value.list_templates(filter_func=lambda name: name.endswith(".j2")):
                value.get_template(template)
    anyio.run(anyio.sleep, 0, backend="trio")
    gc.freeze()  # Otherwise a fork's first collection would copy every page.


def _is_lazy_value(value):
    return isinstance(value, type(_server)) and not inspect.signature(value).parameters


def _serve(client):
    """Answer requests until the client hangs up. No thread may ever run here, as we fork."""
    while True:
        line, fds, _, _ = socket.recv_fds(client, 2**16, 3)
        while line and not line.endswith(b"\n"):
            line += client.recv(2**16) or sys.exit()
        if not line:
            return
        request = json.loads(line)
        if "poll" in request:
            reaped, status = os.waitpid(request["poll"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if reaped else None
        elif (reply := os.fork()) == 0:
            client.close()
            _become_okstra(fds, **request["fork"])
        for fd in fds:
            os.close(fd)
        client.sendall(json.dumps(reply).encode() + b"\n")


def _become_okstra(streams, argv, cwd, env, limits):
    try:
        for standard, fd in enumerate(streams):
            os.dup2(fd, standard)
            os.close(fd)
        _reopen_standard_streams()
        Limits(limits)()
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv, sys.orig_argv = argv, [sys.executable, *argv]
        sys.modules["okstra.cli.main"].main()
    except SystemExit as request:
        os._exit(request.code)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    finally:  # `main` never returns, and nothing may unwind into the server's loop.
        traceback.print_exc()
        os._exit(1)


def _reopen_standard_streams():
    """The server's stream objects remember whether its own streams were terminals, or seekable."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        buffering = 1 if name == "stderr" else -1
        new = open(fd, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


if __name__ == "__main__":
    warm_up()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
