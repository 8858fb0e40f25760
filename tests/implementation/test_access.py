"""What the agents of a task may do: the flags, the executor's shell, and reviewers' own copies."""

import json
from pathlib import Path

import pytest

from okstra.intake import readiness
from okstra.providers.settings import CannotStart
from tests.panel import report_of
from tests.shop import CHECK, MEND, MENDED, ending, receipt_of

IMPLEMENT = ("run", "--type", "implementation", "Make add add.", "--check", CHECK)
COMMIT = "git add -A; git -c user.name=E -c user.email=e@example.com commit -qm mine"
TOKEN = "token-for-the-docs-server"


@pytest.fixture
def sandboxes(monkeypatch):
    """The families whose sandbox works. The commands run in this process, so they see it."""
    working = {"anthropic"}

    def fault(provider, *_, **__):
        return None if provider.family in working else CannotStart("no namespaces", "allow them")

    monkeypatch.setattr(readiness, "shell_fault", fault)
    return working


def planned_jobs(project):
    [journal] = project.root.glob(".okstra/**/events-*.jsonl")
    events = map(json.loads, journal.read_text().splitlines())
    return {
        j["workerId"]: j
        for e in events
        if e["event"] == "batch.submitted"
        for j in e["batch"]["jobs"]
    }


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--executor", "claude"), "claude has shell access (in a sandbox without the network)"),
        (("--executor", "claude", "--network"), "claude has shell access (in a sandbox with the"),
        (("--executor", "claude", "--access", "write"), "claude has write access"),
        (("--executor", "codex"), "codex has write access (no namespaces)"),
        (("--executor", "codex", "--no-sandbox"), "codex has shell access (with no sandbox"),
    ],
)
def test_an_executor_has_a_shell_where_its_sandbox_works(shop, sandboxes, flags, said):
    assert said in shop.project.okstra(*IMPLEMENT, *flags, "--dry-run").stdout


@pytest.mark.parametrize(
    ("words", "faults"),
    [
        ((*IMPLEMENT, "--executor", "codex", "--access", "shell"), ["no namespaces"]),
        ((*IMPLEMENT, "--executor", "codex", "--network"), ["no namespaces"]),
        ((*IMPLEMENT, "--executor", "claude", "--access", "read"), ["has to edit"]),
        (
            (*IMPLEMENT, "--executor", "claude", "--access", "write", "--no-sandbox"),
            ["needs --access shell"],
        ),
        (("run", "Why?", "--workers", "claude,codex", "--access", "shell"), ["codex cannot have"]),
        (
            (
                "review",
                "--workers",
                "claude",
                "--access",
                "write",
                "--network",
                "--mcp-config",
                "x",
            ),
            ["No such file", "change nothing", "needs --access shell"],
        ),
        (("run", "Why?", "--workers", "ed", "--mcp-config", "mcp.json"), ["ed cannot be given"]),
        (("run", "Why?", "--workers", "ruff", "--access", "shell"), ["analysers have no use"]),
        (("run", "--type", "release-handoff", "--network"), ["starts no agent"]),
    ],
)
def test_a_contradiction_is_refused_before_anything_starts(shop, project, sandboxes, words, faults):
    shop.agent("ed")
    project.write("mcp.json", '{"docs": {"command": "docs-server"}}')

    done = project.okstra(*words, "--json")

    messages = [fault["message"] for fault in done.json["faults"]]
    assert (done.code, len(messages)) == (2, len(faults)), messages
    assert all(part in message for part, message in zip(faults, messages, strict=True))
    assert not (project.root / ".okstra/tasks").exists()


def test_a_fallback_with_no_sandbox_writes_and_the_receipt_says_so(shop, project, sandboxes):
    shop.agent("ed", implement=MEND)
    routes = {"preferred": {"model": "claude"}, "fallback": [{"model": "ed"}]}
    shop.configure(modelRouting={"implement": routes})
    project.write("../bin/claude", "#!/bin/sh\necho 'Not logged in' >&2; exit 1")
    (project.bin / "claude").chmod(0o755)
    project.env["ANTHROPIC_API_KEY"] = "dummy"

    done = project.okstra(*IMPLEMENT, "--json", "--no-canary", "--review", "never")

    assert ending(done) == (0, "passed"), done.stderr
    access = {one["provider"]: one["access"] for one in receipt_of(done)["access"]}
    assert access == {"claude": "shell", "ed": "write"}
    assert "ed has write access (no namespaces)" in done.stderr
    assert (
        "no namespaces" in Path(done.json["reportDataPath"].replace("data.json", "md")).read_text()
    )
    shop.assert_valid()


def test_with_a_shell_its_own_commits_are_folded_into_one(shop, project):
    tests = "mkdir -p __pycache__ .pytest_cache; touch __pycache__/a.pyc .coverage.host.12.ab"
    work = f"echo secret > oops; {COMMIT}; rm oops; {MEND}; {tests}; {COMMIT}"

    done = shop.implement("--no-sandbox", "--no-canary", "--write", "calc.sh", implement=work)

    assert ending(done) == (0, "passed")
    log = shop.git("log", "--format=%s", "--name-only", f"main..{done.json['branch']}")
    assert log.split() == ["Make", "add", "add.", "calc.sh"]
    assert shop.file_on(done.json["branch"], "calc.sh") == MENDED
    assert "Run the checks yourself" in Path(done.rows["s1-implement"]["promptPath"]).read_text()


@pytest.mark.parametrize(
    ("work", "named"),
    [
        (f"echo two > notes.txt; {COMMIT}", "notes.txt"),
        (f"{COMMIT}; git tag mine", "refs/tags/mine"),
        (f"git checkout -q --detach; {COMMIT}", "HEAD"),
    ],
)
def test_what_it_commits_is_audited_and_no_other_ref_may_move(shop, work, named):
    done = shop.implement("--no-sandbox", "--write", "calc.sh", implement=f"{MEND}; {work}")

    [stage] = receipt_of(done)["stages"]
    assert [violation.partition(":")[0] for violation in stage["violations"]] == [named]


def finds(summary, basis):
    finding = {"summary": summary, "basis": basis, "path": "$PWD/calc.sh", "line": 1}
    return f"cat <<EOF\n{json.dumps({'findings': [finding]})}\nEOF"


@pytest.mark.parametrize("command", [("review",), ("run", "Why?")])
def test_each_reviewer_has_a_copy_of_its_own_and_says_what_it_observed(shop, project, command):
    own = "test ! -e scratch && touch scratch && grep -q two notes.txt || exit; pwd >> ~/places"
    shop.agent("ann", analysis=f"{own}\n{finds('add subtracts', 'Observed.')}")
    shop.agent("bob", analysis=f"{own}\n{finds('the shell may lack arithmetic', 'not observed')}")
    project.write("notes.txt", "two\n")
    before = shop.users_own()

    flags = ("--workers", "ann,bob", "--rounds", "0", "--access", "shell", "--no-sandbox")
    done = project.okstra(*command, *flags, "--json")

    places = {Path(line) for line in (project.home / "places").read_text().split()}
    assert [(p.exists(), p.is_relative_to(project.root)) for p in places] == [(False, False)] * 2
    assert shop.users_own() == before
    found = {
        f["basis"]: (f["summary"], f["citations"][0]["verified"])
        for f in report_of(done)["findings"]
    }
    assert found == {
        "observed": ("add subtracts", True),
        "reasoned": ("the shell may lack arithmetic", True),
    }
    for kind in ("md", "html", "sarif"):
        text = Path(done.json["reportDataPath"].replace("data.json", kind)).read_text()
        assert ("observed" in text, "reasoned" in text) == (True, True)
    shop.assert_valid()


def test_without_a_shell_nothing_counts_as_observed(shop, project):
    shop.agent("ann", analysis=finds("add subtracts", "observed"))

    done = project.okstra("run", "Why?", "--workers", "ann", "--json")

    assert ["basis" in finding for finding in report_of(done)["findings"]] == [False]


def test_what_the_reviewer_of_a_stage_writes_with_its_shell_is_thrown_away(shop):
    shop.agent("rev", review=f"echo x > calc.sh; touch scratch\n{finds('a nit', 'observed')}")

    flags = ("--access", "shell", "--no-sandbox", "--review", "always", "--workers", "rev")
    done = shop.implement(*flags, "--no-canary", implement=MEND)

    assert ending(done) == (0, "passed")
    assert shop.file_on(done.json["branch"], "calc.sh") == MENDED
    assert receipt_of(done)["stages"][0]["reviews"][0]["findings"][0]["basis"] == "observed"


WORKFLOW = """
async def ask(ctx):
    await ctx.ask("free", "Why?", provider="acp", retries=0)
    await ctx.ask("narrow", "Why?", provider="acp", retries=0, access="read", mcp_servers={})
    await ctx.run("command", "true")
"""


def test_a_workflows_jobs_take_the_flags_and_secrets_stay_in_the_private_file(shop, project):
    server = {"command": "true", "env": {"TOKEN": TOKEN}}
    project.write("mcp.json", json.dumps({"mcpServers": {"docs": server}}))
    shop.configure(providers={"acp": {"protocol": "acp", "command": ["false"]}})
    project.write("flow.py", WORKFLOW)
    words = (
        "workflow",
        "flow.py:ask",
        "--access",
        "shell",
        "--network",
        "--no-sandbox",
        "--mcp-config",
        "mcp.json",
    )

    dry, done = project.okstra(*words, "--dry-run", "--json"), project.okstra(*words, "--json")

    assert dry.json["tools"]["mcpServers"] == ["docs"]
    assert {
        name: (job["access"], job.get("network"), job.get("mcpServerNames"))
        for name, job in planned_jobs(project).items()
    } == {
        "free": ("shell", True, ["docs"]),
        "narrow": ("read", None, None),
        "command": ("read", None, None),
    }
    files = (path for path in (project.root / ".okstra").rglob("*") if path.is_file())
    assert [path.stat().st_mode & 0o777 for path in files if TOKEN in path.read_text()] == [0o600]
    assert TOKEN not in dry.stdout + dry.stderr + done.stdout + done.stderr
