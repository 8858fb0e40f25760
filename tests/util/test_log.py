import json
import os
import threading

import pydantic
import pytest
from structlog.testing import CapturingLogger

from okstra.util import log, stderr_queue
from okstra.util.redaction import Redactor, secrets_in_environment
from okstra.util.text import one_line

SECRET = 'first "line" é\n  second line'


@pytest.fixture
def logged(monkeypatch):
    monkeypatch.setattr(log, "_output", None)  # So that the log is off again after the test.
    log.enable_logging(logger := CapturingLogger())
    return logger.calls


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"<{SECRET}>", "<[redacted]>"),
        (json.dumps(SECRET), '"[redacted]"'),
        (repr(SECRET), "'[redacted]'"),
        (one_line(SECRET), "[redacted]"),
        (one_line(SECRET, 10), "[redacted]…"),
        ("abcdefghij", "[redacted]"),
        ("first of all, true", "first of all, true"),
        ("https://me:p@ss/word@x.test/a", "https://[redacted]@x.test/a"),
        ("https://ghp_token@x.test/a", "https://[redacted]@x.test/a"),
        ("https://me:passw…", "https://[redacted]…"),
        ("https://x.test/?access_token=abc&a=b", "https://x.test/?access_token=[redacted]&a=b"),
        ("http.extraHeader=Authorization: Basic abc", "http.extraHeader=Authorization:[redacted]"),
        ("https://x.test/@scope/a HEAD@{1}", "https://x.test/@scope/a HEAD@{1}"),
    ],
)
def test_a_secret_is_hidden_however_it_is_spelt(text, shown):
    redactor = Redactor()
    redactor.add([SECRET, "abcdefg", "defghij", "true"])

    assert redactor.redact(text) == shown


def test_variables_are_secret_by_their_name():
    secret = ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "MYSQL_PWD", "npm_config__auth", "PASS"]
    public = ["PATH", "PWD", "OLDPWD", "GIT_AUTHOR_NAME", "SSH_AUTH_SOCK", "GIT_CONFIG_KEY_0"]
    env = {name: name for name in secret + public} | {"DB": "postgres://me:in-url@db.test/x"}

    assert list(secrets_in_environment(env)) == [*secret, "in-url"]


def test_suppress_logs_only_what_it_swallows_and_never_the_input_of_a_model(logged):
    with pytest.raises(KeyError), log.suppress(ValueError):
        raise KeyError
    with log.bound(run_id="r"), log.suppress(ValueError):
        pydantic.TypeAdapter(int).validate_python("private" * 20)
    log.debug("after")

    swallowed, after = (call.kwargs for call in logged)
    assert (swallowed["runId"], swallowed["errorType"], after) == ("r", "ValidationError", {})
    assert swallowed["where"].startswith(f"{__name__}:")
    assert "private" not in swallowed["error"]


def test_a_full_queue_drops_log_lines_says_how_many_and_keeps_other_text(monkeypatch):
    written, is_read = [], threading.Event()

    def write(_fd, data):
        is_read.wait()
        written.append(data)
        return len(data)

    queue = stderr_queue.StderrQueue(lambda count: f"dropped {count}")
    monkeypatch.setattr(stderr_queue, "_MOST_QUEUED_BYTES", 4)
    with monkeypatch.context() as stalled:
        stalled.setattr(os, "write", write)
        for line in "abcde":
            queue.debug(line)
        queue.put("an error\n")
        is_read.set()
        queue.flush()
        queue.debug("f")
        queue.flush()

    assert b"".join(written) == b"a\nb\nan error\ndropped 3\nf\n"
