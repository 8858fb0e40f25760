"""The process that holds a pane open. It tells the supervisor where it is, and then only waits.

The worker itself runs in a slot of the run's guardian, whose memory it shares. The holder's socket
is a lifeline in both directions: the pane ends with the supervisor, and the supervisor ends the
worker with the pane.
"""

import json
import os
import socket
import sys
from contextlib import suppress

KEEP = "keep"
"""The line that makes a holder exit with 0, which says that its pane is to stay."""

# A waiting shell takes a small part of an interpreter's memory. Ctrl-Z must not freeze it.
_WAIT = f"""
for name in HUP INT QUIT TERM; do trap "echo SIG$name >&0; exit 1" $name; done
trap '' TSTP
read -r word
[ "$word" = {KEEP} ]
"""


def main() -> None:
    """Arguments: the supervisor's socket, and the names of the pane's own variables."""
    address, *names = sys.argv[1:]
    variables = {name: os.environ[name] for name in names if name in os.environ}
    lifeline = socket.socket(socket.AF_UNIX)
    try:
        lifeline.connect(address)
        lifeline.sendall(f"{json.dumps([os.ttyname(1), variables])}\n".encode())
    except OSError:
        sys.exit(1)
    finally:
        with suppress(OSError):
            os.unlink(address)
            os.rmdir(os.path.dirname(address))
    os.dup2(lifeline.fileno(), 0)
    os.execv("/bin/sh", ["sh", "-c", _WAIT, "okstra-pane"])
