"""A real cmux for one test, with the project's temporary home and a private socket."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import psutil

from tests.support import is_alive, wait_until


class CmuxSession:
    """While it is entered, the project's commands run as if in its first terminal, the lead's."""

    def __init__(self, project):
        self._project = project
        self._program = shutil.which("cmux", path=project.env["PATH"])
        assert self._program, "cmux is not installed; `make test-cmux` installs it"
        folder = os.path.dirname(project.socket)
        self.socket = f"{folder}/cmux"
        self._env = project.env | {
            "XDG_RUNTIME_DIR": folder,
            "TMPDIR": folder,
            "SHELL": "/bin/sh",
            "DO_NOT_TRACK": "1",
            "OF_THE_SERVER": "1",
        }
        self._seen = []

    def __enter__(self):
        argv = [self._program, "server", "start", "--socket", self.socket]
        self.server = subprocess.Popen(
            argv, env=self._env, cwd="/", stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: self("workspace", "list") is not None)
        self.lead = self("workspace", "create", "--name", "lead")["value"]
        self._lead_processes = self.processes()
        self._project.env |= {
            "CMUX_TUI_SOCKET": self.socket,
            "CMUX_TUI_TERMINAL_ID": self.lead["terminal_id"],
        }
        self._project.other_panes = lambda: [(tab["id"],) for tab in self.other_tabs()]
        return self

    def __exit__(self, *_):
        self.processes()
        self.server.kill()
        self.server.wait()
        for process in filter(is_alive, self._seen):  # Its terminals outlive it.
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def __call__(self, *words):
        """Run a command, and return its answer, or None if it has failed."""
        argv = [self._program, "--socket", self.socket, "--json", *words]
        done = subprocess.run(argv, env=self._env, capture_output=True, text=True)
        return None if done.returncode else json.loads(done.stdout)

    def other_tabs(self):
        """All but the lead's."""
        return [tab for tab in self("tab", "list") if tab["id"] != self.lead["tab_id"]]

    def focused_panes(self):
        return [pane["id"] for pane in self("pane", "list") if pane["focused"]]

    def screen_of(self, tab):
        return self("terminal", tab["content_id"], "screen", "read")["text"]

    def processes(self):
        """Those in its terminals now."""
        if self.server.poll() is not None:
            return []
        found = psutil.Process(self.server.pid).children(recursive=True)
        self._seen += found
        return found

    def other_processes(self):
        return [process for process in self.processes() if process not in self._lead_processes]
