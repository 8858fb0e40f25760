import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings

from tests.cmux_session import CmuxSession
from tests.panel import Panel
from tests.ray.clusters import PATIENCE_SECONDS, Cluster
from tests.shop import Shop
from tests.support import Project, wait_until

_RAM_DISK = "/dev/shm"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


# A worker's heap is large and lives on, so looking through it again and again is waste.
gc.set_threshold(50_000)


def pytest_configure(config):
    # Under `nohup` or `&` these are ignored, which every command would inherit. A handler is not.
    for signum in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(signum) == signal.SIG_IGN:
            signal.signal(signum, lambda *_: None)
    # A run writes and syncs hundreds of small files, which is far cheaper in memory.
    # The sandboxes of the real CLIs have a /dev of their own, which would hide it.
    has_sandboxes = config.getoption("markexpr") == "real_cli"
    if "TMPDIR" not in os.environ and not has_sandboxes and _can_hold_the_tests(_RAM_DISK):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _RAM_DISK)


def _can_hold_the_tests(folder):
    if not os.access(folder, os.W_OK):
        return False
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize > 2 * 2**30 and not disk.f_flag & os.ST_NOEXEC


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("starts_first"))


def pytest_collection_finish():
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption(
        "--real-exec",
        action="store_true",
        help="start every okstra command with an exec, not as a fork of a warm server",
    )


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    real_exec = request.config.getoption("real_exec") or any(
        map(request.node.get_closest_marker, ("real_exec", "ray", "real_cli"))
    )
    project = Project(tmp_path.resolve(), real_exec=real_exec)
    # For tests that call okstra in this process.
    for name in ("HOME", "OKSTRA_HOME", "OKSTRA_TMUX_SOCKET"):
        monkeypatch.setenv(name, project.env[name])
    for name in ("TMUX", "TMUX_PANE", "OKSTRA_DEPTH"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OKSTRA_CMUX_SOCKET", "CMUX_TUI_SOCKET", "CMUX_MUX_SOCKET"):
        monkeypatch.delenv(name, raising=False)
    yield project
    project.close()


@pytest.fixture
def in_process(request, project):
    """Whether the test's workflows run on `okstra.testing`, as they do unless it says otherwise."""
    is_marked = request.node.get_closest_marker("real_processes")
    return not (is_marked or project.real_exec or "backend" in request.fixturenames)


@pytest.fixture
def panel(project, in_process):
    return Panel(project, in_process=in_process)


@pytest.fixture
def shop(project, in_process):
    return Shop(project, in_process=in_process)


@pytest.fixture
def needs_tmux():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")


@pytest.fixture
def cmux(project):
    with CmuxSession(project) as session:
        project.flags = ["--backend", "cmux-pane"]
        yield session


@pytest.fixture(scope="session")
def ray_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def on_ray(ray_cluster, project, monkeypatch):
    # A run's first jobs each wait for an interpreter to import Ray.
    monkeypatch.setattr(wait_until, "__defaults__", (PATIENCE_SECONDS,))
    ray_cluster.serve(project)
    project.flags = ["--backend", "ray"]
    return ray_cluster


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = ["cli-wrapper", "tmux-pane"]
        if metafunc.module.__name__.startswith("tests.backends."):
            names.append(pytest.param("cmux-pane", marks=pytest.mark.cmux))
            names.append(pytest.param("ray", marks=[pytest.mark.ray, pytest.mark.timeout(300)]))
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request, project):
    """Runs a test once on each backend, and fails it if a job fell back to another."""
    if request.param == "tmux-pane":
        request.getfixturevalue("needs_tmux")
    if request.param == "cmux-pane":
        request.getfixturevalue("cmux")
    if request.param == "ray":
        request.getfixturevalue("on_ray")
    project.flags = ["--backend", request.param]
    yield request.param
    for journal in project.root.glob(".okstra/tasks/**/events-*.jsonl"):
        assert b"backend.degraded" not in journal.read_bytes()
