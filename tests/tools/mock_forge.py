"""GitHub and GitLab on the loopback address, with the rules that they enforce.

Each serves request 12 of acme/shop, from `main` and the request's ref in a bare git repository.
"""

import json
import re
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import jsonschema

TOKEN = "dummy-token-for-the-mock"
OPERATIONS = json.loads((Path(__file__).parents[1] / "fixtures/github/operations.json").read_text())


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


class HangUp(Exception):
    """Close the connection with no answer."""


@dataclass
class Note:
    id: int
    author: str
    body: str
    place: dict | None = None


@dataclass
class Trouble:
    """What to do at the next requests that match, before or after they have taken effect."""

    pattern: str
    action: object
    is_after: bool
    times: int


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: object
    reply_headers: dict = field(default_factory=dict)


class MockForge:
    page_size = 2
    """Far below the forges' own, so that every list has pages."""

    def __init__(self, repository):
        self.repository, self.notes, self.requests = repository, [], []
        self.account, self.may_write, self.link_host = "okstra-bot", True, None
        self.broken_rules = []
        """Requests that the real forge's description does not allow."""
        self._troubles, self._ids, self._lock = [], count(100), threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.pushed()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def pushed(self):
        """Take note of the repository's new state."""
        self.head, self.base = self._git("rev-parse", self.ref, "main").split()
        self.fork_point = self._git("merge-base", self.head, self.base).strip()
        self.files = []
        for text in self._git("diff", self.fork_point, self.head).split("diff --git a/")[1:]:
            old, new = text.partition("\n")[0].split(" b/")
            self.files.append((old, new, "".join(text.partition("\n@@")[1:]).lstrip("\n")))

    def on(self, pattern, action, *, after=False, times=1):
        """`action` is an exception to raise, or a function to call."""
        self._troubles.append(Trouble(pattern, action, after, times))

    def add(self, body, *, author=None, place=None):
        if len(body) > self.max_body:
            raise Refusal(422, "Body is too long")
        self.notes.append(Note(next(self._ids), author or self.account, body, place))
        return self.as_json(self.notes[-1])

    @property
    def inline(self):
        return [note for note in self.notes if note.place and note.author == self.account]

    @property
    def summary(self):
        [note] = [note for note in self.notes if not note.place and note.author == self.account]
        return note.body

    @property
    def writes(self):
        return [r for r in self.requests if r.method != "GET" and "graphql" not in r.path]

    def serve(self, request):
        self.requests.append(request)
        self._make_trouble(request, is_after=False)
        with self._lock:
            if (token := self.token_of(request)) not in (None, TOKEN):
                raise Refusal(401, f"Bad credentials: {token}")
            if request in self.writes and not (token and self.may_write):
                raise Refusal(403, "Resource not accessible by integration")
            answer = self.answer(request)
        self._make_trouble(request, is_after=True)
        return answer

    def _make_trouble(self, request, *, is_after):
        for trouble in self._troubles:
            is_due = trouble.times and trouble.is_after == is_after
            if is_due and re.search(trouble.pattern, f"{request.method} {request.path}"):
                trouble.times -= 1
                if isinstance(trouble.action, Exception):
                    raise trouble.action
                trouble.action()

    def page(self, request, items):
        number = int(request.query.get("page", 1))
        if number * self.page_size < len(items):
            query = urlencode(request.query | {"page": number + 1})
            link = f"{self.link_host or self.origin}{request.path}?{query}"
            request.reply_headers["Link"] = f'<{link}>; rel="next"'
        return items[(number - 1) * self.page_size : number * self.page_size]

    def change(self, request, note_id):
        note = next((note for note in self.notes if note.id == int(note_id)), None)
        if note is None or note.author != self.account:
            raise Refusal(404 if note is None else 403, "Not yours")
        if request.method == "DELETE":
            self.notes.remove(note)
        elif len(request.body["body"]) > self.max_body:
            raise Refusal(422, "Body is too long")
        else:
            note.body = request.body["body"]
        return self.as_json(note)

    def hunks(self, path):
        """Each hunk of a file, as the old and the new number of each of its lines."""
        patch = next((patch for _, new, patch in self.files if new == path), "")
        for old, new, rows in re.findall(r"(?ms)^@@ -(\d+)\S* \+(\d+).*?\n(.*?)(?=^@@|\Z)", patch):
            olds, news = count(int(old)), count(int(new))
            signs = [row[0] for row in rows.split("\n") if row and row[0] != "\\"]
            yield [
                (None if s == "+" else next(olds), None if s == "-" else next(news)) for s in signs
            ]

    def _git(self, *arguments):
        return subprocess.check_output(["git", "-C", self.repository, *arguments], text=True)


class MockGitHub(MockForge):
    ref, max_body, inline_write = "refs/pull/12/head", 65_536, "POST .*/reviews"
    summary_write, token_variable = "POST .*/issues/12/comments", "GITHUB_TOKEN"
    is_an_app = False

    @property
    def env(self):
        return {
            "GITHUB_API_URL": f"{self.origin}/api/v3",
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_TOKEN": TOKEN,
        }

    def token_of(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ") or None

    def as_json(self, note):
        return {"id": note.id, "body": note.body, "user": {"login": note.author}}

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/api/graphql"):
            return {"data": {"viewer": {"login": self.account}}}
        path = request.path.removeprefix("/api/v3")
        self._check_against_the_description(request, path)
        pull = {
            "number": 12,
            "html_url": f"{self.origin}/acme/shop/pull/12",
            "head": {"sha": self.head, "ref": "feature", "repo": {"id": 1}},
            "base": {"sha": self.base, "ref": "main", "repo": {"id": 1}},
        }
        match request.method, *path.removeprefix("/repos/acme/shop").split("/")[1:]:
            case "GET", "user" if self.is_an_app:
                raise Refusal(403, "Resource not accessible by integration")
            case "GET", "user":
                return {"login": self.account}
            case "GET", "pulls":
                return self.page(request, [pull])
            case "GET", "pulls", "12":
                return pull
            case "GET", "pulls", "12", "files":
                files = [
                    {"filename": new, "previous_filename": old, "patch": patch}
                    for old, new, patch in self.files
                ]
                return self.page(request, files)
            case "GET", kind, "12", "comments":
                notes = [note for note in self.notes if bool(note.place) == (kind == "pulls")]
                return self.page(request, list(map(self.as_json, notes)))
            case "POST", "pulls", "12", "reviews":
                return self._review(request.body)
            case "POST", "issues", "12", "comments":
                return self.add(request.body["body"])
            case "PATCH" | "DELETE", _, "comments", note_id:
                return self.change(request, note_id)
        raise Refusal(404, "Not Found")

    def _review(self, review):
        if not (review["event"] == "COMMENT" and review["body"] and review["commit_id"]):
            raise Refusal(422, "Unprocessable Entity")
        for comment in review["comments"]:
            side, last = comment["side"] == "RIGHT", comment["line"]
            ends = {comment.get("start_line", last), last}
            is_in_a_hunk = any(ends <= {l[side] for l in h} for h in self.hunks(comment["path"]))  # noqa: E741
            is_in_order = comment.get("start_line", 0) < last
            if not (is_in_a_hunk and is_in_order and len(comment["body"]) <= self.max_body):
                raise Refusal(422, "Line could not be resolved")
        for comment in review["comments"]:
            self.add(comment["body"], place=comment)
        return {"id": next(self._ids)}

    def _check_against_the_description(self, request, path):
        for name, operation in OPERATIONS.items():
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", name), f"{request.method} {path}"):
                query = {k: int(v) if v.isdigit() else v for k, v in request.query.items()}
                schemas = [
                    {"properties": operation["query"]},
                    operation["body"] or {"type": "null"},
                ]
                for value, schema in zip([query, request.body], schemas, strict=True):
                    errors = jsonschema.Draft4Validator(_closed(schema)).iter_errors(value)
                    self.broken_rules += [f"{name}: {error.message}" for error in errors]
                return
        self.broken_rules.append(f"there is no {request.method} {path}")


def _closed(schema):
    """GitHub ignores a misspelt key, which a test must not."""
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if "properties" in schema else {}
    return {key: _closed(value) for key, value in schema.items()} | closing


class MockGitLab(MockForge):
    ref, max_body, inline_write = "refs/merge-requests/12/head", 1_000_000, "POST .*/discussions"
    summary_write, token_variable = "POST .*/notes", "GITLAB_TOKEN"

    @property
    def env(self):
        return {
            "CI_API_V4_URL": f"{self.origin}/api/v4",
            "CI_PROJECT_PATH": "acme/shop",
            "GITLAB_TOKEN": TOKEN,
        }

    def token_of(self, request):
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return request.headers.get("PRIVATE-TOKEN") or bearer or None

    def as_json(self, note):
        return {"id": note.id, "body": note.body, "author": {"id": _number_of(note.author)}}

    def add(self, body, **keys):
        if re.search(r"(?m)^/[a-z]", body):
            self.broken_rules.append(f"a quick action would have run: {body}")
        return super().add(body, **keys)

    def answer(self, request):
        shas = {"base": self.fork_point, "start": self.base, "head": self.head}
        found = {
            "iid": 12,
            "web_url": f"{self.origin}/acme/shop/-/merge_requests/12",
            "sha": self.head,
            "diff_refs": {f"{end}_sha": sha for end, sha in shas.items()},
            "source_branch": "feature",
            "target_branch": "main",
        }
        path = request.path.removeprefix("/api/v4").removeprefix("/projects/acme%2Fshop")
        match request.method, *path.split("/")[1:]:
            case "GET", "user":
                return {"id": _number_of(self.account)}
            case "GET", "merge_requests":
                return self.page(request, [found])
            case "GET", "merge_requests", "12":
                return found
            case "GET", "merge_requests", "12", "versions":
                return [{f"{end}_commit_sha": sha for end, sha in shas.items()}]
            case "GET", "merge_requests", "12", ("diffs" | "changes") as way:
                keys = ("old_path", "new_path", "diff")
                files = [dict(zip(keys, file, strict=True)) for file in self.files]
                return self.page(request, files) if way == "diffs" else {"changes": files}
            case "GET", "merge_requests", "12", "notes":
                return self.page(request, list(map(self.as_json, self.notes)))
            case "GET", "merge_requests", "12", "discussions":
                return self.page(request, [{"notes": [self.as_json(n)]} for n in self.notes])
            case "POST", "merge_requests", "12", "discussions":
                return self._discussion(request.body["body"], request.body["position"], shas)
            case "POST", "merge_requests", "12", "notes":
                return self.add(request.body["body"])
            case "PUT" | "DELETE", "merge_requests", "12", "notes", note_id:
                return self.change(request, note_id)
        raise Refusal(404, "404 Not found")

    def _discussion(self, body, position, shas):
        numbers = (position.get("old_line"), position.get("new_line"))
        is_a_file = (position["old_path"], position["new_path"]) in [f[:2] for f in self.files]
        is_current = all(position[f"{end}_sha"] == sha for end, sha in shas.items())
        is_a_line = any(numbers in hunk for hunk in self.hunks(position["new_path"]))
        if not (is_a_file and is_current and is_a_line and position["position_type"] == "text"):
            raise Refusal(400, "line_code must be a valid line code")
        place = position | {"path": position["new_path"], "line": numbers[1] or numbers[0]}
        return self.add(body, place=place)


def _number_of(account):
    return sum(account.encode())


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # The client may have been killed.
            super().handle()

    def handle_any(self):
        path, _, query = self.path.partition("?")
        sent = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(sent) < length:
            return
        body = json.loads(sent) if sent else None
        request = Request(self.command, path, dict(parse_qsl(query)), self.headers, body)
        try:
            answer = self.server.forge.serve(request)
            status, headers = 201 if self.command == "POST" else 200, request.reply_headers
        except Refusal as refusal:
            status, headers, answer = refusal.status, refusal.headers, {"message": refusal.message}
        except HangUp:
            return
        data = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any  # noqa: N815

    def log_message(self, *_):
        pass
