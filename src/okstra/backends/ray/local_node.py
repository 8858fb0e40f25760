"""A Ray node that listens only on the loopback address, and contacts nothing outside.

`ray start` and `ray.init` cannot make one: even with the dashboard and usage statistics off, they
start a server that asks the metadata services of three clouds where it is.
"""

import contextlib
import os
import signal
import sys
from typing import Any

from ray._private.node import Node
from ray._private.parameter import RayParams

_OBJECT_STORE_BYTES = 100 * 2**20
_SETTINGS = {
    "enable_metrics_collection": False,
    "worker_niceness": 0,  # Jobs would inherit Ray's 15, and starve on a busy machine.
}


def start_node(folder: str, *, head_address: str | None = None) -> Any:
    """Start a node. It is the head, unless `head_address` names another."""
    if not hasattr(Node, "start_api_server"):
        sys.exit("okstra cannot keep this version of Ray to this machine; set RAY_ADDRESS")
    Node.start_api_server = lambda *_, **__: None
    is_head = head_address is None
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head_address,
        temp_dir=folder,
        object_store_memory=_OBJECT_STORE_BYTES,
        resources={"TPU": 0},  # Finding one would mean asking Google's metadata service about it.
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=dict(_SETTINGS) if is_head else None,
    )
    # The reaper would signal a whole process group.
    return Node(parameters, head=is_head, shutdown_at_exit=False, spawn_reaper=False)


def serve(folder: str, *, head_address: str | None = None) -> None:
    """Print the cluster's address, and run until SIGTERM, or until a part of the node dies."""
    with contextlib.redirect_stdout(sys.stderr):
        node = start_node(folder, head_address=head_address)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        os.write(1, f"{node.gcs_address}\n".encode())
        os.wait()
    finally:
        node.kill_all_processes(check_alive=False)


if __name__ == "__main__":
    serve(sys.argv[1], head_address=next(iter(sys.argv[2:]), None))
