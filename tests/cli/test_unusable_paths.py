"""A path that no file can have gets an error, wherever it is given."""

import json

import pytest

from tests.support import job

PATH = object()
USES = [
    ["answer", PATH, "C-001", "Yes"],
    ["approve", PATH],
    ["dispatch", PATH],
    ["dispatch", "jobs.json", "--run", PATH],
    ["lint", PATH],
    ["plan-items", "extract", "--data", PATH, "--output", "queue.json"],
    ["render-final-report", PATH],
    ["run", "--brief", PATH, "--workers", "ruff"],
    ["run", "Why?", "--workers", "ruff", "--baseline", PATH],
    ["run", "--type", "implementation", "--approved-plan", PATH],
    ["run", "--type", "final-verification", "--approved-plan", PATH],
    ["status", PATH],
    ["status", "--project-root", PATH],
    ["token-usage", PATH],
    ["validate-run", PATH],
    ["worker-liveness", "--team-state", PATH],
]


@pytest.mark.parametrize("path", ["loop", "n" * 300], ids=["a-loop-of-links", "too-long"])
@pytest.mark.parametrize("words", USES, ids=lambda words: " ".join(w for w in words if w != PATH))
def test_it_is_refused_without_a_traceback(project, words, path):
    (project.root / "loop").symlink_to("loop")
    project.write("jobs.json", json.dumps([job("w", "true")]))

    outcome = project.okstra(*(path if word is PATH else word for word in words))

    assert outcome.code in (1, 2, 64)
    assert "Usage:" not in outcome.stderr
