"""Whether Ray can be used from here, found out without importing it."""

import errno
import importlib.util
import os
import socket
from urllib.parse import urlsplit

from okstra.process import wire

HOW_TO_INSTALL = "run pip install '.[ray]' in a clone of okstra"
HOW_TO_REACH = "start that cluster, or correct RAY_ADDRESS; without it, okstra starts a local one"

_CONNECT_SECONDS = 5


class Refusal(Exception):
    """The reason why an attempt cannot start on Ray.

    The attempt fails, and does not fall back to this machine, where work meant for a cluster may
    not fit.
    """

    def __init__(self, reason: str, *, is_permanent: bool = False) -> None:
        super().__init__(reason)
        number = errno.ENOENT if is_permanent else None  # As for a missing program.
        self.ending = wire.Exited(None, "spawn-failed", f"on Ray: {reason}", number)


def is_installed() -> bool:
    return importlib.util.find_spec("ray") is not None


def named_cluster() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def fault_of(address: str) -> str | None:
    """Say why the address cannot be reached, if so. Ray itself would retry for many minutes."""
    if address == "auto":
        return None  # Ray looks among this machine's processes, and answers at once.
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        return f'RAY_ADDRESS is "{address}", expected HOST:PORT or "auto"'
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        return f"RAY_ADDRESS {address} does not answer ({getattr(error, 'strerror', '') or error})"
    return None
