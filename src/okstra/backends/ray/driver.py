"""The driver: one process per run, which joins the cluster and relays every attempt.

It holds the run's workers lock, and outlives the supervisor until each remote tree is gone.
"""

import fcntl
import os
import pickle
import socket
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from okstra.backends.link import Link
from okstra.backends.ray.access import Refusal
from okstra.backends.ray.cluster import Cluster
from okstra.backends.ray.lease import LAPSE_SECONDS
from okstra.backends.ray.pool import Pool
from okstra.backends.ray.relay import Relay, unless_hung_up
from okstra.backends.ray.remote_launch import RemoteLaunch
from okstra.journal.layout import RunLayout
from okstra.process import wire
from okstra.util.threads import in_thread


async def drive(layout: RunLayout, control: socket.socket) -> None:
    supervisor, cluster = Link(control), Cluster(layout)
    # Left behind only by a driver that was killed, and whose attempts may thus still be ending.
    in_use = layout.workers_lock.with_suffix(".ray")

    async def get_ready() -> bool:
        await cluster.join()
        if in_use.exists():
            await anyio.sleep(LAPSE_SECONDS)
        return True

    try:
        if await unless_hung_up(supervisor, get_ready):
            in_use.touch()
            await supervisor.send(wire.Ready())
            await _relay_attempts(control)
            in_use.unlink(missing_ok=True)
    except Refusal as refusal:
        await supervisor.send(refusal.ending)
    finally:
        await cluster.leave()


async def _relay_attempts(control: socket.socket) -> None:
    async def relay(link: socket.socket) -> None:
        with link:
            if order := await in_thread(_read_order, link):
                await Relay(order, Link(link), pool).run()

    pool = Pool()
    async with anyio.create_task_group() as attempts:
        while link := await _accept(control):
            attempts.start_soon(relay, link)
    await pool.aclose()


async def _accept(control: socket.socket) -> socket.socket | None:
    await anyio.wait_readable(control)
    with suppress(OSError, IndexError):
        return socket.socket(fileno=socket.recv_fds(control, 1, 1)[1][0])
    return None


def _read_order(link: socket.socket) -> RemoteLaunch | None:
    """Nothing follows an order until we have answered, so the buffer swallows nothing."""
    with suppress(OSError, EOFError, pickle.UnpicklingError), link.makefile("rb") as stream:
        order: RemoteLaunch = pickle.load(stream)
        return order
    return None


def main() -> None:
    """The arguments name the run, and stdin is the control socket."""
    root, task_key, task_type, seq = sys.argv[1:]
    layout = RunLayout(Path(root), task_key, task_type, int(seq))
    fcntl.flock(os.open(layout.workers_lock, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_SH)
    try:
        anyio.run(drive, layout, socket.socket(fileno=0), backend="asyncio")  # Ray's awaitables.
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)  # Ray's own way out would wait for a cluster that may be gone.


if __name__ == "__main__":
    main()
