"""The worker of an ACP job: `acp_bridge.py AGENT [ARGUMENT...]`, with the prompt on stdin.

It starts the agent, carries bytes between it and an `AcpClient`, and prints the client's events as
JSON Lines. It is an ordinary worker, so its slot logs its output and ends the agent with it, on
every backend. It runs without site-packages, and so imports no other library.
"""

import json
import math
import os
import select
import signal
import subprocess
import sys
from time import monotonic

if __name__ == "__main__":
    sys.path.append(os.path.abspath(f"{__file__}/../../.."))

from okstra.providers.acp_client import AcpClient, AcpTurn
from okstra.util.loose_json import Json

EXIT_SECONDS = 1.5
"""How long an agent may take to save its session and exit, once its stdin is closed."""
CANCEL_SECONDS = 1.5
"""How long it may take to confirm a cancel. The slot waits a little longer."""
_LOOK_SECONDS = 0.1
_READ_BYTES = 64 * 1024


class Bridge:
    """The loop between an agent's pipes and the client. It never blocks on the agent."""

    def __init__(self, agent: "subprocess.Popen[bytes]", client: AcpClient) -> None:
        assert agent.stdin
        assert agent.stdout
        self._agent, self._client = agent, client
        self._input, self._output = agent.stdin, agent.stdout
        self._give_up_at = math.inf
        self._is_cancelled = False
        self.is_told_to_stop = False
        os.set_blocking(self._input.fileno(), False)

    def run(self) -> None:
        client = self._client
        while not (client.has_failed or self._output.closed) and monotonic() < self._give_up_at:
            if self.is_told_to_stop and not self._is_cancelled:
                self._is_cancelled = True
                self._wait_at_most(CANCEL_SECONDS if client.cancel() else 0)
            if client.has_answer and not self._input.closed:
                self._input.close()
                self._wait_at_most(EXIT_SECONDS)
            self._carry()
            _print(client.events)
        if not (client.is_done or self._is_cancelled):
            client.end(self._exit_code())
            _print(client.events)
        elif client.has_answer:
            self._exit_code()

    def _wait_at_most(self, seconds: float) -> None:
        self._give_up_at = min(self._give_up_at, monotonic() + seconds)

    def _carry(self) -> None:
        client = self._client
        # Asked first, so that an empty pipe then means that all of its output has been read.
        has_exited = self._agent.poll() is not None
        writers = [self._input] if client.outbox and not self._input.closed else []
        seconds = 0 if has_exited else min(_LOOK_SECONDS, max(0, client.deadline - monotonic()))
        readable, writable, _ = select.select([self._output], writers, [], seconds)
        if writable:
            self._write()
        if readable and (data := os.read(self._output.fileno(), _READ_BYTES)):
            client.feed(data, monotonic())
        elif readable or has_exited:  # A child that it has left behind may hold the pipe open.
            self._output.close()
        client.tick(monotonic())

    def _write(self) -> None:
        try:
            count = os.write(self._input.fileno(), self._client.outbox[:_READ_BYTES])
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input.close()  # It is probably exiting, and its exit will tell the cause.
            self._wait_at_most(EXIT_SECONDS)
        else:
            self._client.sent(count, monotonic())

    def _exit_code(self) -> int | None:
        self._wait_at_most(EXIT_SECONDS)
        try:
            return self._agent.wait(max(0, self._give_up_at - monotonic()))
        except subprocess.TimeoutExpired:
            return None


def _print(events: list[Json]) -> None:
    if events:
        sys.stdout.write("".join(f"{json.dumps(event)}\n" for event in events))
        sys.stdout.flush()
        events.clear()


def main() -> int:
    # The variable is removed, since the agent's commands have no need of the servers' secrets.
    asked = json.loads(os.environ.pop("OKSTRA_ACP_TURN"))
    turn = AcpTurn(prompt=sys.stdin.buffer.read().decode(), cwd=os.getcwd(), **asked)
    argv, pipe = sys.argv[1:], subprocess.PIPE
    try:
        agent = subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0)
    except OSError as error:
        message = f"cannot start {argv[0]}: {error.strerror}"
        _print([{"type": "error", "kind": "launch", "message": message}])
        return 1
    client = AcpClient(turn, os.path.realpath, monotonic())
    bridge = Bridge(agent, client)

    def stop(*_: object) -> None:
        bridge.is_told_to_stop = True

    signal.signal(signal.SIGTERM, stop)
    bridge.run()
    if bridge.is_told_to_stop:
        return 128 + signal.SIGTERM
    return 0 if client.has_answer else 1


if __name__ == "__main__":
    sys.exit(main())
