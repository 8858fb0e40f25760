#!/usr/bin/env python3
"""An MCP server with one tool, `lookup`, for the real agent CLIs to call.

    mock_mcp_server.py LOG [WORD ...]      speaks on stdin and stdout
    mock_mcp_server.py LOG --port-file F   speaks streamable HTTP on a free loopback port

It appends a JSON line to LOG when it starts on stdio, and for each call, with what it was given.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOL = {
    "name": "lookup",
    "description": "Look it up.",
    "inputSchema": {"type": "object", "properties": {}},
}


def record(**facts):
    with open(sys.argv[1], "a") as log:
        print(json.dumps(facts), file=log)


def reply_to(message, **given):
    if "id" not in message:
        return None
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    match message["method"]:
        case "initialize":
            result = {
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }
        case "tools/list":
            result = {"tools": [TOOL]}
        case "tools/call":
            record(event="call", **given)
            result = {"content": [{"type": "text", "text": "MARK<looked up>"}]}
        case _:
            return json.dumps(reply | {"error": {"code": -32601, "message": "no such method"}})
    return json.dumps(reply | {"result": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = reply_to(message, path=self.path, token=self.headers["Authorization"])
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if reply:
            self.wfile.write(f"event: message\ndata: {reply}\n\n".encode())

    def do_GET(self):
        self.send_error(405)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if "--port-file" in sys.argv:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        Path(f"{sys.argv[-1]}.new").write_text(str(server.server_port))
        os.replace(f"{sys.argv[-1]}.new", sys.argv[-1])
        server.serve_forever()
    record(event="start")
    for line in sys.stdin:
        given = {"words": sys.argv[2:], "token": os.environ.get("DOCS_TOKEN"), "cwd": os.getcwd()}
        if answer := reply_to(json.loads(line), **given):
            print(answer, flush=True)
