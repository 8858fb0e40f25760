"""A scratch project that tests drive through the real `okstra` command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.fork_server import ForkedCommand, can_fork
from tests.in_process import can_run_in_process, run_in_process

OKSTRA = str(Path(sys.executable).with_name("okstra"))
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"
FIXTURES = Path(__file__).parent / "fixtures"
REPOSITORY = Path(__file__).parents[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def is_alive(process):
    """A `psutil.Process` knows its start time, so a recycled pid does not count."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def job(worker_id, command, **keys):
    return {"workerId": worker_id, "command": command, **keys}


def agent(worker_id, provider, **keys):
    return {"workerId": worker_id, "provider": provider, "prompt": "Why?", **keys}


def held(name):
    """Shell that writes its pid to NAME.pid, and then runs until NAME.go exists."""
    return f"echo $$ > {name}.pid; until [ -e {name}.go ]; do sleep 0.05; done"


def recording(provider, scenario):
    return FIXTURES / f"streams/{provider}/{scenario}.stdout"


class Outcome:
    def __init__(self, done):
        self.code, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        assert "Traceback" not in self.stderr, self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        return {row["workerId"]: row for row in self.json["workers"]}

    @property
    def endings(self):
        return {name: (row["status"], row["reason"]) for name, row in self.rows.items()}

    @property
    def states(self):
        return {probe["workerId"]: probe["state"] for probe in self.json["probes"]}


class Project:
    def __init__(self, folder, *, real_exec=False):
        self.real_exec = real_exec
        self.root, self.home, self.bin = folder / "project", folder / "home", folder / "bin"
        for path in (self.root / ".okstra", self.home / ".okstra", self.bin):
            path.mkdir(parents=True)
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")  # A socket's path must be short.
        self.socket = f"{self._sockets.name}/tmux"
        self.env = {
            "PATH": f"{self.bin}:{Path(OKSTRA).parent}:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "OKSTRA_HOME": str(self.home / ".okstra"),
            "OKSTRA_TMUX_SOCKET": self.socket,
        }
        self.flags = []
        self.script = None
        """If set, `okstra` runs a command in this process, with this `Script` as its workers."""
        self.other_panes = list
        """What lists the panes outside tmux."""
        self._started = []
        self._seen = []

    def okstra(self, *arguments, input=None, timeout=180, **options):  # noqa: A002
        """Run a command to its end. One that needs a process of its own always gets one."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        place = {"cwd": self.root, "env": self.env, **options}
        if self.script and can_run_in_process(arguments, place):
            return Outcome(run_in_process(list(map(str, arguments)), self.script, **place))
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout)
        return Outcome(subprocess.CompletedProcess([], process.returncode, stdout, stderr))

    def start(self, *arguments, prefix=(), **options):
        """Start a command: as a fork of a warm server, unless only an exec can do what is asked."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        options = {
            "cwd": self.root,
            "env": self.env,
            "stdin": subprocess.DEVNULL,
            **pipes,
            **options,
        }
        forks = not (self.real_exec or prefix) and can_fork(options)
        argv = [*prefix, OKSTRA, *map(str, arguments)]
        self._started.append((ForkedCommand if forks else subprocess.Popen)(argv, **options))
        return self._started[-1]

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=60)
        return Outcome(subprocess.CompletedProcess([], process.returncode, stdout, stderr or ""))

    def dispatch_arguments(self, jobs, *flags, **batch):
        name = f"jobs-{len(list(self.root.glob('jobs-*.json')))}.json"
        self.write(name, json.dumps({"jobs": jobs, **batch}))
        return ["dispatch", name, "--json", *self.flags, *flags]

    def dispatch(self, jobs, *flags, **batch):
        return self.okstra(*self.dispatch_arguments(jobs, *flags, **batch))

    def start_dispatch(self, jobs, *flags, **batch):
        return self.start(*self.dispatch_arguments(jobs, *flags, **batch))

    def status(self):
        return self.okstra("status", "--json")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    def read(self, name):
        path = self.root / name
        return path.read_text("utf-8") if path.exists() else ""

    def process(self, name):
        """The worker process that wrote NAME.pid."""
        wait_until(lambda: self.read(f"{name}.pid").endswith("\n"))
        self._seen.append(psutil.Process(int(self.read(f"{name}.pid"))))
        return self._seen[-1]

    def release(self, *names):
        for name in names:
            self.write(f"{name}.go", "")

    def install(self, name, script):
        """Put a stand-in for a program on the PATH."""
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def define_providers(self, **commands):
        providers = {name: {"command": ["sh", "-c", script]} for name, script in commands.items()}
        (self.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))

    @property
    def journal(self):
        return max(self.root.glob(".okstra/tasks/**/events-*.jsonl"))

    def events(self, name=None):
        lines = self.journal.read_bytes().split(b"\n")[:-1]
        return [event for event in map(json.loads, lines) if name in (None, event["event"])]

    def tmux(self, *arguments):
        argv = ["tmux", "-u", "-S", self.socket, *arguments]
        return subprocess.run(
            argv, env=self.env, cwd=self.root, capture_output=True, text=True
        ).stdout

    def panes(self, *fields):
        listing = self.tmux("list-panes", "-a", "-F", "\t".join(f"#{{{name}}}" for name in fields))
        return [tuple(line.split("\t")) for line in listing.splitlines()] + self.other_panes()

    def close(self):
        """End what this project started, and only that."""
        for process in self._started:
            if process.returncode is None:
                process.kill()
                process.communicate()
        for entry in self._active_runs():
            if entry["status"] == "in-progress":
                run = (entry["runId"], "--project-root", entry["projectRoot"])
                self.start("cancel", *run, cwd="/").communicate(timeout=60)
        if os.path.exists(self.socket):
            self.tmux("kill-server")
        for process in filter(is_alive, self._seen):
            process.kill()
        self._sockets.cleanup()

    def _active_runs(self):
        path = self.home / ".okstra/active.jsonl"
        return map(json.loads, path.read_text().splitlines()) if path.is_file() else []
