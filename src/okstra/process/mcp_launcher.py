"""The program that an agent CLI starts in place of an MCP server: `mcp_launcher.py FILE`.

FILE is private, and describes the real server, so that no secret is on the CLI's command line. For
a command, this process becomes it. For an address, it relays messages over streamable HTTP. It is
run as a script, and imports nothing of okstra's.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

_INTERNAL_ERROR = -32603


class HttpRelay:
    """A relay between an MCP client on stdio and a server that speaks streamable HTTP."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url = url
        self._headers = headers | {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._stdout_lock = threading.Lock()

    def run(self) -> None:
        for line in filter(bytes.strip, sys.stdin.buffer):
            message = json.loads(line)
            if "id" in message and message.get("method") not in (None, "initialize"):
                # A call may take long, and its cancellation must get through meanwhile.
                threading.Thread(target=self._send, args=(line, message), daemon=True).start()
            else:
                self._send(line, message)

    def _send(self, line: bytes, message: dict[str, Any]) -> None:
        from http.client import HTTPException

        is_owed, cause = "id" in message and "method" in message, "it gave no answer"
        try:
            for reply in self._post(line):
                if message.get("method") == "initialize" and "result" in reply:
                    self._headers["MCP-Protocol-Version"] = reply["result"]["protocolVersion"]
                self._print(reply)
                if is_owed and "method" not in reply and reply.get("id") == message["id"]:
                    return
        except OSError as error:
            cause = str(error)
        except (HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = type(error).__name__  # Its text may quote the address.
        if is_owed:
            failure = {"code": _INTERNAL_ERROR, "message": f"the MCP server failed: {cause}"}
            self._print({"jsonrpc": "2.0", "id": message["id"], "error": failure})

    def _post(self, body: bytes) -> Iterator[dict[str, Any]]:
        import urllib.parse
        import urllib.request

        class SameSiteRedirects(urllib.request.HTTPRedirectHandler):
            """Repeats the POST, as for a missing slash, but takes the headers to no other host."""

            def redirect_request(self, request: Any, *details: Any) -> Any:
                old, new = map(urllib.parse.urlsplit, (request.full_url, details[-1]))
                if old[:2] != new[:2]:
                    return None
                return urllib.request.Request(details[-1], request.data, request.headers)

        headers = {"User-Agent": "okstra", **self._headers}
        request = urllib.request.Request(self._url, body, headers)
        with urllib.request.build_opener(SameSiteRedirects).open(request) as response:
            if session := response.headers.get("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            is_stream = response.headers.get_content_type() == "text/event-stream"
            for data in _events(response) if is_stream else [response.read()]:
                if data.strip():
                    yield json.loads(data)

    def _print(self, message: dict[str, Any]) -> None:
        with self._stdout_lock:
            print(json.dumps(message), flush=True)


def _events(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the data of each server-sent event."""
    data: list[bytes] = []
    for line in lines:
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif not line.strip():
            yield b"".join(data)
            data = []


def main(path: str) -> None:
    with open(path, encoding="utf-8") as file:
        server = json.load(file)
    if os.environ.get("GIT_DIR") == os.devnull:  # That was meant for the CLI alone.
        del os.environ["GIT_DIR"]
    os.environ.update(server["env"])
    if server["url"]:
        HttpRelay(server["url"], server["headers"]).run()
    else:
        os.chdir(server["cwd"])
        os.execv(server["argv"][0], server["argv"])


if __name__ == "__main__":
    main(sys.argv[1])
