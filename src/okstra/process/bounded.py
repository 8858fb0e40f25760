"""A program that runs one shell command under a time limit, and then ends what that has left.

It is a process of its own, so the limit holds even if its caller is killed. Unlike a slot it adopts
no orphans, because the command may detach an okstra run that is meant to outlive it.

Usage: `python -m okstra.process.bounded SECONDS [TICKET]`, with the command in `$OKSTRA_COMMAND`.
It passes on its stdin. It prints a line that says what went wrong, if anything, and the end of the
output. Of several that are given one TICKET, only the one that deletes that file runs the command.
"""

import os
import select
import signal
import subprocess
import sys
import time

from okstra.process.table import Process, process_table
from okstra.process.tree import SessionTree, end_tree

COMMAND_VARIABLE = "OKSTRA_COMMAND"
TICKET_TAKEN = 3
"""The exit code if another process has deleted the ticket."""
_KEPT_BYTES = 64 * 1024


def main() -> None:
    limit, output, signals = float(sys.argv[1]), bytearray(), list[int]()
    signal.signal(signal.SIGTERM, lambda signum, _: signals.append(signum))
    source, sink = os.pipe()  # Our own end stays open, so that the pipe is never at its end.
    argv = ["/bin/sh", "-c", os.environ.pop(COMMAND_VARIABLE)]
    if sys.argv[2:]:
        try:
            os.unlink(sys.argv[2])
        except FileNotFoundError:
            sys.exit(TICKET_TAKEN)
    shell = subprocess.Popen(argv, stdout=sink, stderr=sink, start_new_session=True)
    table, deadline = process_table(), time.monotonic() + limit
    tree = SessionTree(table, table.find(shell.pid) or Process(shell.pid, ""), os.getpid())

    def follow(seconds: float) -> None:
        if select.select([source], [], [], seconds)[0]:
            output.extend(os.read(source, _KEPT_BYTES))
            del output[:-_KEPT_BYTES]
        shell.poll()

    while shell.returncode is None and not signals and time.monotonic() < deadline:
        follow(0.02)
    if (code := shell.returncode) is None:
        fault = "was interrupted" if signals else f"was ended after its limit of {limit:g} s"
    elif code:
        fault = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
    else:
        fault = ""
    end_tree(table, tree.members, wait=follow, clock=time.monotonic)
    follow(0)
    sys.stdout.buffer.write(f"{fault}\n".encode() + output)


if __name__ == "__main__":
    main()
