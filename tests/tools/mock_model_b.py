#!/usr/bin/env python3
"""A loopback model server for running the real `gemini` and `opencode` CLIs at no cost.

    mock_model_b.py --port-file F [--reply-file R | --reply-command CMD]
                    [--scenario ok|tool|write|401|429|500|bad-model|hang|cut]

It listens on a free port of 127.0.0.1, writes the number to F once it is ready, and serves
until it is signalled. Any API key is accepted. It speaks:

    POST .../models/MODEL:streamGenerateContent, :generateContent, :countTokens   (Gemini)
    POST .../chat/completions                                                     (OpenAI)

Point gemini at it with GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:PORT, and opencode with a
provider whose baseURL is http://127.0.0.1:PORT/v1. tests/real_clis/conftest.py has the settings.

The answer is a fixed sentence, the content of R, or the stdout of the shell command CMD, which
gets the conversation's user text on stdin (gemini puts a <session_context> block before the
prompt). A CMD that fails becomes HTTP 400, which neither CLI retries.

    ok         answer
    tool       read README.md with the CLI's own tool, then answer
    write      write out.txt with the CLI's own tool, even if it is not on offer, then answer
    401, 429, 500, bad-model (404)   fail every request in that way
    hang       send the headers, then nothing
    cut        send half of the answer, then drop the connection, on every request

`--call NAME JSON`, repeatable, scripts any other tool calls, one a turn. `--help` has the rest.

The server keeps no state: the turn is the number of tool results in the request, so many CLIs
can share one server. Turn n (from 0) reports 1000 + 200n prompt tokens, of which 400 + 100n are
cached, 30 visible output tokens and 12 reasoning tokens. A request that offers no tools is a
side request (a title, model routing) and gets a canned reply without running CMD.
"""

import argparse
import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

DEFAULT_ANSWER = "The retry handler charges the card a second time."
OUTPUT_TOKENS, REASONING_TOKENS = 30, 12
# scenario: (HTTP status, Gemini status, OpenAI code, message)
ERRORS = {
    "401": (401, "UNAUTHENTICATED", "invalid_api_key", "The API key is not valid."),
    "429": (429, "RESOURCE_EXHAUSTED", "rate_limit_exceeded", "Too many requests."),
    "500": (500, "INTERNAL", "server_error", "The server had an internal error."),
    "bad-model": (404, "NOT_FOUND", "model_not_found", "The model is not found."),
}
COMMAND_FAILED = (400, "INVALID_ARGUMENT", "invalid_request", "The reply command failed.")


@dataclass
class Reply:
    turn: int
    text: str
    call: tuple[str, dict] | None = None
    finish: str | None = None

    @property
    def prompt_tokens(self):
        return 1000 + 200 * self.turn

    @property
    def cached_tokens(self):
        return 400 + 100 * self.turn

    @property
    def total_tokens(self):
        return self.prompt_tokens + OUTPUT_TOKENS + REASONING_TOKENS


class Gemini:
    """The generateContent wire format, for one request."""

    calls: ClassVar = {
        "tool": ("read_file", {"file_path": "README.md"}),
        "write": ("write_file", {"file_path": "out.txt", "content": "written\n"}),
    }
    trailer = ()

    def __init__(self, path, body):
        self.streams = ":streamGenerateContent" in path
        self.model = path.rpartition("/models/")[2].partition(":")[0]
        self.has_tools = any(tool.get("functionDeclarations") for tool in body.get("tools", []))
        contents = [c for c in body.get("contents", []) if c.get("role") == "user"]
        parts = [part for content in contents for part in content.get("parts", [])]
        self.turn = sum("functionResponse" in part for part in parts)
        self.user_text = "\n".join(part["text"] for part in parts if "text" in part)

    def side_text(self):
        """Satisfies the model router, which asks for JSON."""
        return json.dumps({"complexity_reasoning": "mock", "complexity_score": 1})

    def error(self, status, name, _code, message):
        return {"error": {"code": status, "message": message, "status": name}}

    def thought(self, text):
        return self._chunk([{"text": text, "thought": True}])

    def delta(self, text):
        return self._chunk([{"text": text}])

    def ending(self, reply):
        return [self._last(reply, "")]

    def whole(self, reply):
        return self._last(reply, reply.text)

    def _chunk(self, parts, **extra):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **extra}
        return {"candidates": [candidate], "modelVersion": self.model}

    def _last(self, reply, text):
        parts = [{"text": text}]
        if reply.call:
            parts.append({"functionCall": {"name": reply.call[0], "args": reply.call[1]}})
        usage = {
            "promptTokenCount": reply.prompt_tokens,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "thoughtsTokenCount": REASONING_TOKENS,
            "totalTokenCount": reply.total_tokens,
        }
        return {**self._chunk(parts, finishReason=reply.finish or "STOP"), "usageMetadata": usage}


class OpenAI:
    """The chat completions wire format, for one request."""

    calls: ClassVar = {
        "tool": ("read", {"filePath": "README.md"}),
        "write": ("write", {"filePath": "out.txt", "content": "written\n"}),
    }
    trailer = ("[DONE]",)

    def __init__(self, _path, body):
        messages = body.get("messages", [])
        self.streams = bool(body.get("stream"))
        self.model = body.get("model", "")
        self.has_tools = bool(body.get("tools"))
        self.turn = sum(message.get("role") == "tool" for message in messages)
        contents = [m.get("content") or "" for m in messages if m.get("role") == "user"]
        self.user_text = "\n".join(
            c if isinstance(c, str) else "\n".join(p.get("text", "") for p in c) for c in contents
        )

    def side_text(self):
        return "Mock title"

    def error(self, _status, _name, code, message):
        return {"error": {"message": message, "type": code, "code": code}}

    def thought(self, text):
        return self._chunk({"reasoning_content": text})

    def delta(self, text):
        return self._chunk({"content": text})

    def ending(self, reply):
        usage = {**self._chunk({}), "choices": [], "usage": self._usage(reply)}
        return [self._chunk(self._calls(reply)), self._chunk({}, self._reason(reply)), usage]

    def whole(self, reply):
        message = {"role": "assistant", "content": reply.text, **self._calls(reply)}
        choice = {"index": 0, "message": message, "finish_reason": self._reason(reply)}
        return {**self._envelope("chat.completion", choice), "usage": self._usage(reply)}

    def _envelope(self, kind, choice):
        return {
            "id": "mock",
            "object": kind,
            "created": 0,
            "model": self.model,
            "choices": [choice],
        }

    def _chunk(self, delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return self._envelope("chat.completion.chunk", choice)

    def _reason(self, reply):
        return reply.finish or ("tool_calls" if reply.call else "stop")

    def _calls(self, reply):
        if not reply.call:
            return {}
        function = {"name": reply.call[0], "arguments": json.dumps(reply.call[1])}
        call = {"index": 0, "id": f"call_{reply.turn}", "type": "function", "function": function}
        return {"tool_calls": [call]}

    def _usage(self, reply):
        return {
            "prompt_tokens": reply.prompt_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            "completion_tokens": OUTPUT_TOKENS + REASONING_TOKENS,
            "completion_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
            "total_tokens": reply.total_tokens,
        }


def choose_reply(options, api):
    if not api.has_tools:
        return Reply(0, api.side_text())
    calls = [(name, json.loads(arguments)) for name, arguments in options.call]
    if not calls and options.scenario in api.calls:
        calls = [api.calls[options.scenario]]
    if api.turn < len(calls):
        return Reply(api.turn, options.narration, calls[api.turn])
    if options.reply_command:
        done = subprocess.run(
            options.reply_command,
            shell=True,
            check=True,
            input=api.user_text.encode(),
            stdout=subprocess.PIPE,
        )
        text = done.stdout.decode(errors="replace")
    elif options.reply_file:
        text = options.reply_file.read_text(encoding="utf-8")
    else:
        text = DEFAULT_ANSWER
    return Reply(api.turn, text, finish=options.finish)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):  # The CLI exited or was killed mid-request.
            super().handle()

    def log_message(self, *_args):
        pass

    def do_POST(self):
        options = self.server.options
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if options.log:
            record = json.dumps({"time": time.time(), "path": self.path, "body": body})
            with self.server.log_lock, options.log.open("a", encoding="utf-8") as log:
                print(record, file=log)
        if ":countTokens" in self.path:
            return self.send_json(200, {"totalTokens": 1000})
        if "/chat/completions" in self.path:
            api = OpenAI(self.path, body)
        elif "generatecontent" in self.path.lower():
            api = Gemini(self.path, body)
        else:
            return self.send_json(404, {"error": {"message": f"No such endpoint: {self.path}"}})
        if error := ERRORS.get(options.scenario):
            return self.send_json(error[0], api.error(*error))
        try:
            reply = choose_reply(options, api)
        except subprocess.CalledProcessError:
            return self.send_json(COMMAND_FAILED[0], api.error(*COMMAND_FAILED))
        if api.streams:
            return self.send_stream(api, reply)
        return self.send_json(200, api.whole(reply))

    def send_json(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429 and self.server.options.retry_after:
            self.send_header("Retry-After", self.server.options.retry_after)
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, api, reply):
        options = self.server.options
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if options.scenario == "hang":
            self.rfile.read()  # Returns when the client goes away.
            self.close_connection = True
            return
        for second in range(options.think if api.has_tools else 0):
            self.send_event(api.thought(f"**Step {second}** Thinking. "))
            time.sleep(1)
        text = reply.text[: len(reply.text) // 2] if options.scenario == "cut" else reply.text
        for start in range(0, len(text), options.chunk):
            self.send_event(api.delta(text[start : start + options.chunk]))
            time.sleep(options.delay)
        if options.scenario == "cut":
            time.sleep(0.3)  # Let the client read what was sent.
            self.close_connection = True
            return
        for event in (*api.ending(reply), *api.trailer):
            self.send_event(event)
        self.wfile.write(b"0\r\n\r\n")

    def send_event(self, event):
        text = event if isinstance(event, str) else json.dumps(event)
        data = f"data: {text}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--port-file", type=Path, required=True)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--reply-file", type=Path)
    source.add_argument("--reply-command")
    add("--scenario", default="ok", choices=["ok", "tool", "write", *ERRORS, "hang", "cut"])
    add("--call", nargs=2, action="append", default=[], metavar=("NAME", "JSON"))
    add("--narration", default="", help="text sent before each tool call")
    add("--finish", help="the answer's finish reason, such as MAX_TOKENS or length")
    add("--chunk", type=int, default=32, help="characters in one delta")
    add("--delay", type=float, default=0, help="seconds after each delta")
    add("--think", type=int, default=0, help="seconds of streamed reasoning before each reply")
    add("--retry-after", help="Retry-After header of a 429")
    add("--log", type=Path, help="append each request to this file as a JSON line")
    return parser.parse_args()


def main():
    options = parse_options()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.options = options
        server.log_lock = threading.Lock()
        pending = Path(f"{options.port_file}.tmp")
        pending.write_text(f"{server.server_port}\n")
        os.replace(pending, options.port_file)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
