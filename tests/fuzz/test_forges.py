"""Whatever a remote, a forge or an edited comment says gives a value, or an error in words."""

import base64
import json

import httpx2 as httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.forge.base import TokenAccount
from okstra.forge.github import GitHub
from okstra.forge.gitlab import GitLab
from okstra.forge.http import ForgeError, rate_limit
from okstra.forge.rules.markers import read_marker
from okstra.forge.settings import ForgeSettings, Remote
from tests.fuzz.mutation import damaged, garbled, mutated
from tests.fuzz.properties import fuzzing, survives_storage, unless_refused

HEAD, BASE = "a" * 40, "b" * 40
PATCH = "@@ -1,2 +1,2 @@ def pay():\n a\n-b\n+c\n\\ No newline at end of file"
FINDING = {"fingerprint": "f", "headline": "Pays twice", "summary": "It pays twice."}
FINDING |= {"category": "bug", "severity": "high", "path": "a.py", "at": {"line": 2, "code": "c"}}
MARKER = {"schemaVersion": "1.0", "kind": "summary", "findings": [FINDING], "fixed": ["g"]}
PULL = {
    "number": 7,
    "html_url": "https://example.com/7",
    "head": {"sha": HEAD, "ref": "pay", "label": "fork:pay", "repo": {"id": 1}},
    "base": {"sha": BASE, "ref": "main", "repo": {"id": 2}},
}
MERGE = {"iid": 7, "sha": HEAD, "source_branch": "pay", "target_branch": "main"}
MERGE |= {"source_project_id": 1, "diff_refs": {"head_sha": HEAD, "start_sha": BASE}}
NOTE = {"id": 3, "body": "Hello", "user": {"login": "me"}, "author": {"username": "me", "id": 5}}
REPLIES = {
    GitHub: {
        "user": {"login": "me"},
        "7": PULL,
        "pulls": [PULL],
        "files": [{"filename": "a.py", "previous_filename": "b.py", "patch": PATCH}],
        "comments": [NOTE],
    },
    GitLab: {
        "user": {"username": "me", "id": 5},
        "7": MERGE,
        "merge_requests": [MERGE],
        "versions": [{"id": 1, "head_commit_sha": HEAD, "start_commit_sha": BASE}],
        "diffs": [{"new_path": "a.py", "old_path": "b.py", "diff": PATCH}],
        "notes": [NOTE],
        "discussions": [{"notes": [NOTE]}],
    },
}
"""Each reply is under the last part of its path."""


def forge_that_replies(kind, reply):
    """Its requests go to a function, and never to a socket."""
    settings = ForgeSettings(kind.__name__.lower(), "http://127.0.0.1", "a/b", None, "t0ken", "T")
    with pytest.MonkeyPatch.context() as patch:
        client = httpx.Client(transport=httpx.MockTransport(reply))
        patch.setattr(httpx, "Client", lambda **_: client)
        return kind(settings, lambda *_: None)


def read_all(kind, replies):
    """Read what a post reads, and use it as a post does."""

    def reply(request):
        found = replies.get(request.url.path.rpartition("/")[2])
        return httpx.Response(200, text=json.dumps(found))

    forge = forge_that_replies(kind, reply)
    account, pull = forge.account(), forge.pull_request(7)
    assert survives_storage(pull)
    assert isinstance(account, TokenAccount)
    assert all(isinstance(number, int) for number in forge.open_requests("pay", HEAD))
    lines = {file.path.encode(): file.line(2) for file in forge.diff(pull)}
    for inline in (True, False):
        for comment in forge.comments_by(account, pull, inline=inline):
            read_marker(comment.body)
            forge.delete_comment(pull, comment, inline=inline)
    return lines


@pytest.mark.parametrize("kind", REPLIES)
def test_replies(kind):
    @fuzzing
    @given(mutated(REPLIES[kind]))
    def check(replies):
        unless_refused(read_all, kind, replies)

    assert read_all(kind, REPLIES[kind])[b"a.py"].text == "c"
    check()


@fuzzing
@given(
    status=st.sampled_from([200, 301, 403, 429, 500]),
    name=st.sampled_from(["link", "x-next-page", "location", "retry-after"]),
    value=garbled('<http://127.0.0.1/a?page=2>; rel="next"', "2", "http://127.0.0.1/b"),
    body=st.sampled_from(["[]", "[" * 5000, '{"message": "\\ud800"}', "\xff"]),
)
def test_headers_and_bodies(status, name, value, body):
    replies = [httpx.Response(status, headers=[(name.encode(), value.encode())], text=body)]
    forge = forge_that_replies(
        GitHub, lambda _: replies.pop() if replies else httpx.Response(200, text="[]")
    )

    assert not unless_refused(forge.open_requests, "pay", HEAD)


@fuzzing
@given(
    name=st.sampled_from(["retry-after", "x-ratelimit-reset"]),
    value=garbled("120", "Wed, 21 Oct 2026 07:28:00 GMT", "1767225600"),
)
def test_a_rate_limit_lasts_a_second_at_least(name, value):
    assert rate_limit(429, {"x-ratelimit-remaining": "0", name: value}, "", 1.7e9) >= 1


@fuzzing
@given(damaged(MARKER))
def test_an_edited_marker_is_never_taken_for_a_strangers_comment(text):
    body = f"<!-- okstra:summary {base64.b64encode(f'{text} '.encode()).decode()} -->\nHello"

    assert unless_refused(lambda: survives_storage(read_marker(body))) is not False


@fuzzing
@given(garbled("git@github.com:a/b.git", "https://me:word@example.com:8443/a/b/", "ssh://[::1]/a"))
def test_a_remote(url):
    remote = Remote.parse("origin", url)

    assert "/" not in remote.host
    assert remote.host or not remote.project


def test_a_list_that_never_ends():
    forge = forge_that_replies(
        GitHub, lambda _: httpx.Response(200, headers={"x-next-page": "2"}, text="[]")
    )

    with pytest.raises(ForgeError, match="more than 300 pages"):
        forge.open_requests("pay", HEAD)
