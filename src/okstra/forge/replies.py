"""Reading a server's whole reply, within a limit on its size and one on its time."""

import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import httpx2 as httpx

from okstra.util.document_size import check_json
from okstra.util.errors import BadInput

MAX_REPLY_BYTES = 64 * 2**20
"""This counts what a compressed reply unpacks to."""
MAX_REQUEST_SECONDS = 120


class Reply(NamedTuple):
    """A response, which is closed, and its unpacked body."""

    response: httpx.Response
    body: bytearray


class BoundedClient:
    """An HTTP client for one request at a time, whose replies cannot be endless.

    httpx times each read, so a server that drips headers or a body never times out. Here a timer
    shuts the socket down, which ends a read or a write at any stage of the request.
    """

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._socket: socket.socket | None = None
        self._is_late = False

    def close(self) -> None:
        self._client.close()
        self._watch(None)

    def request(self, method: str, url: httpx.URL, body: object) -> Reply:
        """Raises `BadInput` if the reply is too big, and `httpx.RequestError` if it is too slow."""
        hooks = {"trace": self._note_connection}
        with (
            self._deadline(),
            self._client.stream(method, url, json=body, extensions=hooks) as response,
        ):
            return Reply(response, _read_body(response))

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        self._is_late = False
        timer = threading.Timer(MAX_REQUEST_SECONDS, self._cut_off)
        timer.daemon = True
        timer.start()
        try:
            yield
        except httpx.RequestError:
            if not self._is_late:
                raise
        finally:
            timer.cancel()
            timer.join()
        # There may have been no error: a body with no stated length looks whole when it is cut off.
        if self._is_late:
            raise httpx.TimeoutException(f"no whole reply within {MAX_REQUEST_SECONDS} s")

    def _cut_off(self) -> None:
        self._is_late = True
        if connection := self._socket:
            with suppress(OSError):  # The server has closed it already.
                connection.shutdown(socket.SHUT_RDWR)

    def _note_connection(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            # It is a duplicate because TLS takes over the original's descriptor.
            self._watch(details["return_value"].get_extra_info("socket").dup())
            if self._is_late:
                self._cut_off()

    def _watch(self, connection: socket.socket | None) -> None:
        previous, self._socket = self._socket, connection
        if previous:
            previous.close()


def _read_body(response: httpx.Response) -> bytearray:
    # An outer layer could unpack to terabytes that the inner one drops, so none would be counted.
    if len(layers := response.headers.get_list("content-encoding", split_commas=True)) > 1:
        raise BadInput(f"its reply is compressed {len(layers)} times over")
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise BadInput(f"its reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MiB")
    check_json(body.decode(errors="replace"), "its reply")
    return body
