"""With no RAY_ADDRESS, a cluster that lives as long as the supervisor."""

import ipaddress
import os
from contextlib import suppress

import psutil
import pytest

from tests.ray.clusters import PATIENCE_SECONDS, driver_of
from tests.support import held, is_alive, job, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.timeout(300)]


def commands_of(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            yield " ".join(process.cmdline())


def folder_of(cluster):
    [folder] = {line.split()[-1] for line in commands_of(cluster) if "ray.local_node" in line}
    assert os.path.isdir(folder)
    return folder


def addresses_of(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections("inet"):
                for end in filter(None, (connection.laddr, connection.raddr)):
                    yield ipaddress.ip_address(end.ip.removeprefix("::ffff:"))


def test_it_keeps_to_this_machine_and_ends_with_a_killed_supervisor(project):
    script = f'[ "$OKSTRA_ATTEMPT" = 2 ] || {{ {held("w")}; }}'
    run = project.dispatch([job("w", script, backend="ray")], "--detach").json
    wait_until(lambda: project.read("w.pid"), PATIENCE_SECONDS)
    supervisor = psutil.Process(run["supervisorPid"])
    tree = supervisor.children(recursive=True)
    folder = folder_of(tree)
    assert project.process("w") in tree
    assert {address.is_loopback for address in addresses_of(tree)} == {True}
    assert not any("dashboard.py" in command for command in commands_of(tree))

    supervisor.kill()

    wait_until(lambda: not any(map(is_alive, tree)))
    assert not os.path.exists(folder)
    resumed = project.okstra("resume", "--json")
    assert (resumed.endings, resumed.rows["w"]["backend"]) == ({"w": ("completed", None)}, "ray")


def test_it_ends_with_a_killed_driver_and_leaves_no_folder(project):
    run = project.dispatch([job("w", held("w"), backend="ray")], "--detach").json
    wait_until(lambda: project.read("w.pid"), PATIENCE_SECONDS)
    driver = driver_of(run["supervisorPid"])
    tree = driver.children(recursive=True)
    folder = folder_of(tree)

    driver.kill()

    assert project.okstra("wait", "--json").endings == {"w": ("error", "signal")}
    wait_until(lambda: not any(map(is_alive, tree)))
    assert not os.path.exists(folder)
