import json
import shutil
import sys

import pytest

from okstra.contracts.base import Reason
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers.base import DecodedOutcome
from okstra.providers.frame import MAX_PROMPT_CHARACTERS, EarlierTurn, with_history
from okstra.providers.registry import BUILT_IN
from okstra.supervisor.sessions import own_share
from tests.shop import CHECK, MEND, Shop, ending
from tests.support import REPOSITORY, agent, job, recording, wait_until

FAKE = f'exec {sys.executable} -S {REPOSITORY}/tests/tools/fake_claude.py "$@"'


@pytest.fixture
def calls(project):
    """Installs a claude that has sessions. Call this for what it was started with so far."""
    project.install("claude", FAKE)
    log = project.home / "calls.jsonl"
    return lambda: list(map(json.loads, log.read_text().splitlines())) if log.exists() else []


def claude(prompt, worker_id="a", **keys):
    return agent(worker_id, "claude", prompt=prompt, **keys)


def follow_up(worker_id, continues, prompt="More.", **keys):
    return {"workerId": worker_id, "continues": continues, "prompt": prompt, **keys}


def spent(row):
    return row["usage"]["totalTokens"], row["usage"]["costUsd"]


def is_in_session(project, worker_id, has_prompt=True):
    events = project.events("attempt.session") if list(project.root.glob("**/events-*")) else []
    return any((e["workerId"], e["hasPrompt"]) == (worker_id, has_prompt) for e in events)


def test_the_summary_of_a_follow_up_has_its_answer(project, calls):
    project.dispatch([claude("One")])

    sent = project.okstra("send", "a", "Two", "--summary")

    assert (sent.json["workerId"], sent.json["answer"], sent.stderr) == ("a.2", "One | Two", "")


def test_each_message_joins_the_session_with_the_same_settings_and_pays_its_own_turn(
    project, calls
):
    project.dispatch([claude("One", model="opus", access="write", env={"TOKEN": "s3cret-value"})])

    second = project.okstra("send", "a", "Two")
    third = project.okstra("send", "a", "Three", "--json")

    assert (second.code, second.stdout) == (0, "One | Two\n")
    assert (third.json["workerId"], third.json["answer"]) == ("a.3", "One | Two | Three")
    rows = third.rows.values()
    assert [row.get("continues") for row in rows] == [None, "a", "a"]
    assert len({row["sessionId"] for row in rows}) == 1
    assert list(map(spent, rows)) == [(100, 0.25)] * 3
    first, _, last = calls()
    assert set(last["argv"]) - set(first["argv"]) == {"--resume", third.rows["a"]["sessionId"]}
    assert set(first["argv"]) <= set(last["argv"])
    assert (last["prompt"], last["env"]) == ("Three", "s3cret-value")
    assert "s3cret-value" not in project.journal.read_text()


def test_a_retry_goes_on_with_a_short_note_and_its_row_counts_every_attempt_once(project, calls):
    words = ["CRASH", "EMPTY", "LIMIT"]

    done = project.dispatch([*(claude(word, word) for word in words), follow_up("b", "CRASH")])

    assert done.code == 0
    for word in words:
        first, second = (call for call in calls() if call["worker"] == word)
        assert second["prompt"].startswith("Your previous attempt")
        assert word not in second["prompt"]
        assert project.read(done.rows[word]["resultPath"]).startswith(f"{first['prompt']} | ")
        assert spent(done.rows[word]) == (200, 0.5)
    assert spent(done.rows["b"]) == (100, 0.25)


def test_after_a_kill_the_session_goes_on_and_a_prompt_that_it_may_lack_is_sent_again(
    project, calls
):
    supervisor = project.start_dispatch([claude("HOLD"), claude("MUTE", "b")])
    wait_until(lambda: is_in_session(project, "a") and is_in_session(project, "b", False))
    wait_until(lambda: (project.home / "a.HOLD").exists() and (project.home / "b.MUTE").exists())
    sessions = {name: row["sessionId"] for name, row in project.status().rows.items()}
    supervisor.kill()
    supervisor.communicate()

    rows = project.okstra("resume", "--json").rows

    assert {name: row["sessionId"] for name, row in rows.items()} == sessions
    assert project.read(rows["a"]["resultPath"]) == "HOLD | Your previous attempt was cut off."
    assert project.read(rows["b"]["resultPath"]) == "MUTE"


def test_a_session_that_is_gone_is_retold_and_costs_no_retry(project, calls):
    project.dispatch([claude("One", retries=0)])
    shutil.rmtree(project.home / "sessions")

    done = project.okstra("send", "a", "Two", "--json")

    assert done.code == 0
    assert done.rows["a.2"]["sessionId"] != done.rows["a"]["sessionId"]
    assert "--resume" not in calls()[-1]["argv"]
    assert '<earlier-answer turn="1">\nOne\n' in calls()[-1]["prompt"]
    assert calls()[-1]["prompt"].endswith("\nTwo")


def test_a_fallback_starts_fresh_and_a_follow_up_stays_with_whoever_answered(project, calls):
    project.define_providers(plain="tee -a heard | wc -l")
    project.dispatch([claude("LIMIT", fallback=["plain"])])
    assert project.read("heard") == "LIMIT"
    project.define_providers(plain="exit 1")

    done = project.okstra("send", "a", "Two", "--json")

    assert (done.code, done.rows["a.2"]["provider"]) == (0, "plain")
    assert '<earlier-prompt turn="1">\nLIMIT\n' in project.read("heard")
    assert len(calls()) == 1


def test_messages_wait_their_turn_and_never_fork_the_session(project, calls):
    supervisor = project.start_dispatch([claude("HOLD")])
    wait_until(lambda: is_in_session(project, "a"))
    senders = [project.start("send", "a", text, "--json") for text in ("X", "Y")]
    wait_until(lambda: len(project.events("batch.submitted")) == 3)
    assert len(calls()) == 1
    (project.home / "go").touch()

    answers = {done.json["workerId"]: done.json["answer"] for done in map(project.finish, senders)}

    assert answers["a.2"] in ("HOLD | X", "HOLD | Y")
    assert answers["a.3"] in (f"{answers['a.2']} | X", f"{answers['a.2']} | Y")
    assert project.finish(supervisor).code == 0


def test_two_follow_ups_in_one_batch_take_turns(project, calls):
    done = project.dispatch([follow_up("b", "a", "B"), follow_up("c", "a", "C"), claude("A")])

    answers = sorted((project.read(row["resultPath"]) for row in done.rows.values()), key=len)
    assert answers in (["A", "A | B", "A | B | C"], ["A", "A | C", "A | C | B"])


def test_an_interrupt_ends_the_attempt_and_its_follow_up_counts_in_its_place(project, calls):
    jobs = [claude("HOLD"), job("after", "true", dependsOn=["a"]), follow_up("last", "a", "Last")]
    supervisor = project.start_dispatch(jobs)
    wait_until(lambda: is_in_session(project, "a"))

    sent = project.okstra("send", "a", "Stop", "--interrupt")

    assert (sent.code, sent.stdout) == (0, "HOLD | Stop\n")
    done = project.finish(supervisor)
    assert (done.code, done.json["status"]) == (0, "completed")
    assert done.endings["a"] == ("cancelled", "cancelled")
    assert project.read(done.rows["last"]["resultPath"]) == "HOLD | Stop | Last"


def test_send_exits_as_its_job_did_and_refuses_what_it_cannot_send(project, calls):
    project.dispatch([claude("One", "coder", retries=0), job("tests", "true")])
    before = project.journal.read_bytes()

    for worker, text, complaint in [
        ("codr", "Hi", 'Did you mean "coder"?'),
        ("tests", "Hi", "no conversation to continue"),
        ("coder", " ", "the message is empty"),
    ]:
        refused = project.okstra("send", worker, text)
        assert (refused.code, complaint in refused.stderr) == (2, True)
    assert project.journal.read_bytes() == before
    failed = project.okstra("send", "coder", "EMPTY")
    assert (failed.code, failed.stdout) == (1, "")
    assert "coder.2: its answer was empty" in failed.stderr


def test_every_bad_follow_up_of_a_batch_is_one_fault(project):
    done = project.dispatch(
        [
            *(claude("One", "coder", round=2), job("tests", "true")),
            *(follow_up("unknown", "codr"), follow_up("command", "tests")),
            *(follow_up("x", "y"), follow_up("y", "x"), follow_up("self", "self")),
            *(follow_up("early", "coder", round=1), follow_up("away", "coder", cwd=".okstra")),
            *(follow_up("empty", "coder", ""), job("plain", "true", continues="coder")),
            follow_up("online", "coder", network=True),
        ]
    )

    assert done.code == 2
    faults = done.json["faults"]
    assert [(fault["job"], fault["key"]) for fault in faults] == [
        *((name, "continues") for name in ("unknown", "command", "y", "self", "early")),
        *(("away", "cwd"), ("empty", "prompt"), ("plain", "continues"), ("online", "network")),
    ]
    assert faults[0]["suggestion"] == "coder"


def test_follow_ups_commit_on_the_branch_of_a_worktree_job_after_the_users_own_commit(project):
    shop = Shop(project)
    project.define_providers(ed='echo "$OKSTRA_WORKER_ID" >> notes.txt; echo Done.')
    first = agent("a", "ed", worktree=True, access="write")
    branch = project.dispatch([first, follow_up("b", "a")]).rows["a"]["branch"]
    mine = shop.git("commit-tree", "-p", branch, "-m", "Mine", f"{branch}^{{tree}}").strip()
    shop.git("branch", "-f", branch, mine)

    done = project.okstra("send", "a", "Add a line")

    assert (done.code, f"on {branch}" in done.stderr) == (0, True)
    assert shop.file_on(branch, "notes.txt") == "one\na\nb\na.3\n"
    subjects = shop.git("log", "-4", "--format=%s", branch).splitlines()
    assert subjects == ["Add a line", "Mine", "More.", "Work of a"]
    assert shop.worktrees() == []


def test_a_follow_up_of_an_executor_is_audited_merged_and_not_called_passed(project):
    shop = Shop(project)
    shop.agent(
        "ed",
        implement=MEND,
        **{'""': "if grep -q stray; then echo x > stray; else echo : > tests/new.sh; fi"},
    )
    done = shop.start("Make add add.", "--check", CHECK, "--write", "calc.sh", "--write", "tests")
    branch, passed = done.json["branch"], done.json["headCommit"]

    sent = project.okstra("send", "s1-implement", "Now add a test", "--json")

    assert (sent.code, sent.json["headCommit"]) == (0, passed)
    assert shop.git("diff", "--name-only", passed, branch).split() == ["tests/new.sh"]
    assert sent.json["uncheckedFollowUps"] == ["s1-implement.2"]
    assert "--type final-verification" in sent.json["notes"][-1]
    assert "no check has seen the work of s1-implement.2" in project.okstra("wait").stdout
    assert shop.worktrees() == []
    shop.assert_valid()
    strayed = project.okstra("send", "s1-implement", "Write a stray file", "--json")
    assert strayed.endings["s1-implement.3"] == ("error", "write-violation")
    assert shop.git("diff", "--name-only", passed, branch).split() == ["tests/new.sh"]


def test_a_message_to_a_running_executor_waits_while_its_fix_run_continues_the_session(
    project, calls
):
    shop = Shop(project)
    edits = f'case "$OKSTRA_WORKER_ID" in *fix*) {MEND};; *.3|*.2) echo : > tests/new.sh;; esac'
    project.install("claude", f'case "$1" in -p) {edits};; *) exit 0;; esac\n{FAKE}')
    running = project.start(
        *("run", "--type", "implementation", "HOLD on, and make add add."),
        *("--check", CHECK, "--executor", "claude", "--json"),
    )
    wait_until(lambda: is_in_session(project, "s1-implement"))
    sender = project.start("send", "s1-implement", "Now add a test", "--json")
    wait_until(lambda: '"s1-implement.2"' in project.journal.read_text())
    (project.home / "go").touch()

    done, sent = project.finish(running), project.finish(sender)

    assert (ending(done), sent.code) == ((0, "passed"), 0)
    assert [call["worker"] for call in calls()] == ["s1-implement", "s1-fix-1", "s1-implement.2"]
    assert len({row["sessionId"] for row in sent.rows.values() if row["provider"]}) == 1
    assert sent.rows["s1-fix-1"]["continues"] == "s1-implement"
    assert shop.file_on(done.json["branch"], "tests/new.sh") == ":\n"
    shop.assert_valid()


def test_a_reviewer_can_be_asked_more_and_its_report_stays_valid(project, panel):
    panel.seat_three()
    done = panel.run()
    analyst = next(name for name, row in done.rows.items() if row["dutyId"] == "analysis")
    assert not any("continues" in row for row in done.rows.values())

    sent = project.okstra("send", analyst, "Are you sure?", "--json")

    assert (sent.code, sent.json["status"]) == (0, "completed")
    assert '<earlier-answer turn="1">' in project.read(sent.rows[f"{analyst}.2"]["promptPath"])
    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_a_workflow_continues_its_own_job_and_still_validates(project):
    project.define_providers(counter="grep -c 'earlier-answer turn' || true")
    project.write(
        "flow.py",
        "async def main(ctx):\n"
        "    await ctx.ask('first turn', 'One', provider='counter')\n"
        "    return (await ctx.ask('next', 'Two', continues='first turn', returns=int)).value\n",
    )

    done = project.okstra("workflow", "flow.py:main", "--json")

    assert (done.code, done.json["result"]) == (0, 1)
    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_an_interrupt_in_a_worktree_keeps_what_the_agent_had_written(project, calls):
    shop = Shop(project)
    project.install("claude", f'echo "$OKSTRA_WORKER_ID" >> notes.txt\n{FAKE}')
    supervisor = project.start_dispatch([claude("HOLD", worktree=True, access="write")])
    wait_until(lambda: is_in_session(project, "a"))
    supervisor.kill()
    supervisor.communicate()

    sent = project.okstra("send", "a", "Stop", "--interrupt", "--json")

    assert (sent.code, sent.json["answer"]) == (0, "HOLD | Stop")
    assert shop.file_on(sent.rows["a"]["branch"], "notes.txt") == "one\na\na.2\n"


@pytest.mark.parametrize(("turns", "length"), [(1, 10**6), (3, 100_000), (400, 3000)])
def test_a_long_history_is_shortened_to_the_limit_and_says_so(turns, length):
    history = [EarlierTurn(f"Q{n}." + "q" * length, f"A{n}.") for n in range(turns)]

    prompt = with_history("Next.", history)

    assert MAX_PROMPT_CHARACTERS // 3 < len(prompt) < MAX_PROMPT_CHARACTERS
    assert all(part in prompt for part in ("Q0.", "A0.", f"A{turns - 1}.", "[Shortened: "))
    assert prompt.endswith("\nNext.")


@pytest.mark.parametrize(
    ("reported", "has_own_tokens", "own"),
    [
        pytest.param((300, 0.75), False, (100, 0.25), id="running-totals"),
        pytest.param((50, 0.1), False, (50, 0.1), id="the-cli-began-again"),
        pytest.param((300, 0.75), True, (300, 0.25), id="only-the-cost-runs-on"),
        pytest.param((200, 0.5), False, (200, 0.5), id="began-again-and-spent-the-same"),
        pytest.param((None, None), True, (None, None), id="no-report"),
    ],
)
def test_a_turn_counts_its_own_share_of_a_sessions_totals(reported, has_own_tokens, own):
    usage = Usage(total_tokens=reported[0], cost_usd=reported[1])
    outcome = DecodedOutcome(usage=usage, has_own_tokens=has_own_tokens)

    share, _ = own_share(outcome, Usage(total_tokens=200, cost_usd=0.5), BUILT_IN["claude"])

    assert (share.total_tokens, share.cost_usd) == own


def test_a_refused_turn_costs_nothing():
    totals = Usage(total_tokens=200, cost_usd=0.5)
    outcome = DecodedOutcome(Failure(Reason.RATE_LIMITED, "Too many requests."), totals)

    share, _ = own_share(outcome, totals, BUILT_IN["claude"])

    assert (share.total_tokens, share.cost_usd) == (0, 0)


def test_a_message_to_a_job_that_never_started_has_its_task_and_names_the_budget(project, calls):
    project.dispatch([claude("One"), claude("The task", "b")], concurrency=1, budget={"usd": 0.2})

    sent = project.okstra("send", "b", "Two")
    project.okstra("send", "b", "Three")

    assert "budget.usd of b's batch does not cover a message" in sent.stderr
    _, second, third = (call["prompt"] for call in calls())
    assert '<earlier-prompt turn="1">\nThe task\n' in second
    assert third == "Three"


def test_follow_ups_of_one_writer_are_no_rivals_but_another_writer_is(project):
    turns = [claude("One", access="write"), follow_up("b", "a"), follow_up("c", "a")]
    other = claude("Other", "d", access="write", dependsOn=["b"])

    assert project.dispatch(turns, "--dry-run").code == 0
    assert "at the same time" in project.dispatch([*turns, other], "--dry-run").stdout


def test_a_message_is_priced_by_the_users_own_prices(project):
    project.install("codex", f"cat {recording('codex', 'ok')}")
    prices = {"codex": {"input": 1000, "output": 1000}}
    (project.home / ".okstra/config.json").write_text(json.dumps({"prices": prices}))
    project.dispatch([agent("a", "codex")])

    tokens, cost = spent(project.okstra("send", "a", "More", "--json").rows["a.2"])

    assert tokens
    assert cost == pytest.approx(tokens / 1000)


def test_a_follow_up_whose_provider_cannot_take_the_servers_it_inherits_is_refused(project):
    done = project.dispatch(
        [
            claude("One", mcpServers={"docs": {"command": "cat"}}),
            follow_up("moved", "a", provider="antigravity"),
            follow_up("backed", "a", fallback=["antigravity"]),
            follow_up("bare", "a", provider="antigravity", mcpServers={}),
        ]
    )

    faults = [(fault["job"], fault["key"]) for fault in done.json["faults"]]
    assert faults == [("moved", "provider"), ("backed", "fallback[0]")]
