"""What okstra does when a real CLI reports a spent quota, a long prompt or a busy model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import agent, wait_until

pytestmark = pytest.mark.real_cli

NO_CREDIT = {"message": "Your credit balance is too low to access the Anthropic API."}
NO_QUOTA = {
    "type": "insufficient_quota",
    "code": "insufficient_quota",
    "message": "You exceeded your current quota, please check your plan and billing details.",
}
TOO_LONG = {"message": "prompt is too long: 250000 tokens > 200000 maximum"}
NO_ROOM = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
DAILY_QUOTA = {
    "code": 429,
    "status": "RESOURCE_EXHAUSTED",
    "message": "You exceeded your current quota. Please retry in 12s.",
    "details": [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
        }
    ],
}


def assert_falls_back_at_once(project, worker, reason, words):
    project.define_providers(spare="echo answer")

    row = project.dispatch([worker | {"fallback": ["spare"]}]).rows["w"]

    first = project.events("attempt.ended")[0]
    assert (first["reason"], first["next"]) == (reason, "fallback")
    assert words in first["message"]
    assert (row["status"], row["attempt"]) == ("completed", 2)


@pytest.mark.parametrize(
    ("cli", "status", "error", "reason", "words"),
    [
        ("claude", 400, NO_CREDIT, "quota-exhausted", "Credit balance is too low"),
        ("claude", 400, TOO_LONG, "prompt-too-long", "Prompt is too long"),
        ("codex", 429, NO_QUOTA, "quota-exhausted", "Quota exceeded"),
        ("codex", 400, NO_ROOM, "prompt-too-long", "context window"),
    ],
)
def test_what_waiting_cannot_cure_falls_back(
    project, mock_model, cli, status, error, reason, words
):
    mock_model(turns=[{"status": status, "error": error}])

    assert_falls_back_at_once(project, agent("w", cli), reason, words)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("workspace_owner_credits_depleted", "out of credits"),
        ("workspace_member_usage_limit_reached", "spend cap"),
    ],
)
def test_a_codex_workspace_with_no_money_falls_back(project, mock_model, limit, words):
    headers = {"x-codex-rate-limit-reached-type": limit}
    mock_model(
        turns=[{"status": 429, "error": {"type": "usage_limit_reached"}, "headers": headers}]
    )

    assert_falls_back_at_once(project, agent("w", "codex"), "quota-exhausted", words)


class DailyQuotaIsSpent(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(429)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"error": DAILY_QUOTA}).encode())


def test_geminis_daily_quota_falls_back(project, mock_model_b):
    mock_model_b()
    with ThreadingHTTPServer(("127.0.0.1", 0), DailyQuotaIsSpent) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.env["GOOGLE_GEMINI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
        worker = agent("w", "gemini", model="gemini-2.5-pro")

        assert_falls_back_at_once(project, worker, "quota-exhausted", "daily quota")
        server.shutdown()


def test_a_model_at_capacity_is_waited_for(project, mock_model):
    mock_model(turns=[{"status": 503, "error": {"code": "server_is_overloaded"}}])

    project.dispatch([agent("w", "codex", model="busy", retries=0)], "--detach")

    [paused, *_] = wait_until(lambda: project.events("provider.paused"))
    assert (paused["provider"], paused["model"]) == ("codex", "busy")
    assert "at capacity" in project.events("attempt.ended")[0]["message"]
