"""Real Ray clusters on the loopback address, made of the product's own local nodes."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import SYSTEM_PATH, is_alive, wait_until

PATIENCE_SECONDS = 90


class Node:
    def __init__(self, env, arguments, prefix=()):
        argv = [*prefix, sys.executable, "-P", "-m", "okstra.backends.ray.local_node", *arguments]
        # Linux shares a busy CPU out by session, and a starved node misses its heartbeats.
        self._process = psutil.Popen(
            argv,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.address = self._process.stdout.readline().strip()
        assert self.address, "the node did not start"
        self._seen = set()

    def processes(self):
        """Its descendants, also those that were orphaned since the last look."""
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self._process.children(recursive=True))
        return list(filter(is_alive, self._seen))

    def raylet(self):
        [raylet] = [child for child in self._process.children() if child.name() == "raylet"]
        return raylet

    def close(self):
        tree = [self._process, *self.processes()]
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.communicate()
        wait_until(lambda: not any(map(is_alive, tree)))


class Cluster:
    """Its nodes outlive many tests, so their PATH and HOME are links to the current project's."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self.scratch = self.folder / "tmp"
        self.scratch.mkdir()
        self._login = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._env = self._login | {
            "PATH": f"{self.folder}/bin:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "HOME": f"{self.folder}/home",
            "TMPDIR": str(self.scratch),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray from guessing a public address.
        }
        self._nodes = []

    def __enter__(self):
        self.head = self.add_node("head", {"pool": 1, "seat": 1})
        return self

    def __exit__(self, *_):
        while self._nodes:
            self._nodes.pop().close()
        self._folder.cleanup()

    def add_node(self, name, resources, prefix=()):
        env = self._env | {"NODE": name, "RAY_OVERRIDE_RESOURCES": json.dumps(resources)}
        head = [self.head.address] if self._nodes else []
        self._nodes.append(Node(env, [str(self.folder), *head], prefix))
        return self._nodes[-1]

    def serve(self, project):
        for name, target in (("bin", project.bin), ("home", project.home)):
            (self.folder / name).unlink(missing_ok=True)
            os.symlink(target, self.folder / name)
        project.env |= self._login | {"RAY_ADDRESS": self.head.address}


def driver_of(supervisor_pid):
    children = psutil.Process(supervisor_pid).children()
    [driver] = [child for child in children if "okstra.backends.ray.driver" in child.cmdline()]
    return driver
