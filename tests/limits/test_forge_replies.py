"""A forge cannot fill the memory or hold a command for ever, whatever it replies."""

import gzip
import socketserver
import threading
import time
from contextlib import closing, suppress
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from okstra.forge import http, replies
from okstra.forge.http import Api, ForgeError
from tests.limits.capped import MIB, capped

OK, GZIP = b"HTTP/1.1 200 OK\r\n", b"Content-Encoding: gzip\r\n\r\n"
SPACES = b" " * MIB


def whole(body, headers=b""):
    return [OK + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body]


def dripping(start, drop):
    yield start
    while True:
        time.sleep(0.01)
        yield drop


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            for line in self.rfile:
                if line == b"\r\n":
                    self.server.requests += 1
                    for piece in self.server.reply():
                        self.wfile.write(piece)


@pytest.fixture
def server():
    """A loopback server that answers each request with the pieces that its `reply` gives."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_address[1]}", 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def api(server):
    settings = SimpleNamespace(api_url=server.url, token=None)
    with closing(Api(settings, {}, lambda _seconds, _why: None, "")) as api:
        yield api


HUGE = {
    "endless": (lambda: chain([OK + b"\r\n"], repeat(SPACES)), "limit of 64 MiB"),
    "error": (lambda: chain([b"HTTP/1.1 502 No\r\n\r\n"], repeat(SPACES)), "limit of 64 MiB"),
    "gzip": (lambda: chain([OK + GZIP], repeat(gzip.compress(SPACES) * 1000)), "limit of 64 MiB"),
    "gzip-twice": (lambda: [OK + b"Content-Encoding: gzip\r\n" + GZIP], "compressed 2 times"),
    "values": (lambda: whole(b"[" + b"{}," * 20 * MIB + b"0]"), "limit of 3,000,000"),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_reply_is_refused_and_not_asked_for_again(project, panel, server, name):
    server.reply, complaint = HUGE[name]
    panel.commit()
    panel.seat("ann")
    project.env |= {
        "GITHUB_API_URL": server.url,
        "GITHUB_REPOSITORY": "acme/shop",
        "GITHUB_TOKEN": "a-dummy-token",
    }

    done = capped(project, "review", "--pr", 12, "--workers", "ann")

    assert (done.code, server.requests) == (1, 1), done.stderr
    assert complaint in done.stderr


def test_a_compressed_reply_at_the_limit(server, api):
    body = gzip.compress(SPACES) * 63 + gzip.compress(b"[1]".ljust(MIB))
    server.reply = lambda: whole(body, b"Content-Encoding: gzip\r\n")

    assert api.get("/user") == [1]


def test_the_pages_of_a_list_count_together(server, api, monkeypatch):
    monkeypatch.setattr(http, "_MAX_LIST_BYTES", 2 * MIB)
    server.reply = lambda: whole(b"[1]".ljust(MIB), b"X-Next-Page: 2\r\n")

    with pytest.raises(ForgeError, match="limit of 2 MiB in all"):
        list(api.pages("/files"))

    assert server.requests == 3


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        pytest.param(OK + b"X-Slow: ", b"a", id="headers"),
        pytest.param(b"", b"HTTP/1.1 102 Processing\r\n\r\n", id="interim-replies"),
        pytest.param(OK + b"Content-Length: 999999\r\n\r\n", b" ", id="body"),
        pytest.param(OK + b"\r\n[]", b" ", id="body-that-looks-whole"),
        pytest.param(OK + GZIP, gzip.compress(b""), id="unpacks-to-nothing"),
    ],
)
def test_a_reply_that_drips_is_cut_off(server, api, monkeypatch, start, drop):
    server.reply = lambda: whole(b"[1]")
    assert api.get("/user") == [1]  # The first slow request then reuses this connection.
    server.reply = lambda: dripping(start, drop)

    with monkeypatch.context() as patch:
        patch.setattr(replies, "MAX_REQUEST_SECONDS", 0.1)
        with pytest.raises(ForgeError, match=r"no whole reply within 0\.1 s\), 4 times"):
            api.get("/user")

    server.reply = lambda: whole(b"[2]")
    assert api.get("/user") == [2]
