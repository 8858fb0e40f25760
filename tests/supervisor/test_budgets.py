"""Prices, and how closely a run keeps to its budget."""

import json
import sys
from pathlib import Path

import pytest

from okstra.contracts.batch import Route
from okstra.contracts.config import Price
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import Usage
from okstra.intake.budgets import blind_spots
from okstra.journal.budgets import Account, InFlight
from okstra.journal.state import Spend
from okstra.providers.prices import estimate, price_of
from tests.journal.runs import planned
from tests.shop import CHECK, MEND
from tests.supervisor.test_scheduling import Round
from tests.support import agent, recording

A_DOLLAR_A_REQUEST = {"m": {"input": 1_000_000, "output": 0}}
SPENDER = """
import json, os, sys, time
def say(**event): print(json.dumps(event), flush=True)
open(os.environ["OKSTRA_WORKER_ID"] + ".argv", "a").write(" ".join(sys.argv) + "\\n")
for number in range(3 if os.path.exists("thrifty") else 1000):
    open("requests", "a").write("$")
    message = {"id": str(number), "model": "m", "usage": {"input_tokens": 1}}
    say(type="stream_event", event={"type": "message_start", "message": message})
    time.sleep(0.4)
say(type="result", is_error=False, result="Done.", total_cost_usd=3)
"""
"""A Claude Code that ignores its cap."""


def set_prices(project, prices):
    (project.home / ".okstra/config.json").write_text(json.dumps({"prices": prices}))


def test_a_listed_price_agrees_with_genai_prices_and_the_users_own_outranks_it():
    import genai_prices

    usage = Usage.of_tokens(uncached=100, cache_read=400, cache_write=50, output=20)
    theirs = genai_prices.Usage(
        input_tokens=550, cache_read_tokens=400, cache_write_tokens=50, output_tokens=20
    )
    listed = float(genai_prices.calc_price(theirs, "claude-sonnet-4-5").total_price)
    own = Price(input=1, output=1)

    for model in ("claude-sonnet-4-5", "anthropic/claude-sonnet-4-5", "claude-sonnet-4-5[1m]"):
        assert estimate(usage, price_of(Route("p", model), {})) == pytest.approx(listed)
    assert price_of(Route("p"), {"gpt-5": own}, seen_model="gpt-5") is own
    assert price_of(Route("p", "no-such-model"), {}) is None


def test_a_budget_names_what_it_cannot_see(project):
    routes = map(
        Route.parse, ["claude", "codex", "codex:gpt-5", "codex:mine", "gemini:pro", "ruff"]
    )

    [note] = blind_spots(Budget(usd=1), routes, {}, {})

    assert note.startswith("--budget-usd does not count codex:mine unless")
    assert not blind_spots(Budget(tokens=1), [Route("codex", "mine")], {}, {})


def test_a_provider_without_usage_is_named_before_the_start_and_on_a_resume(project):
    project.define_providers(plain="echo answer")

    done = project.dispatch([agent("w", "plain")], budget={"tokens": 0})
    resumed = project.okstra("resume", "--budget-tokens", "5", "--budget-usd", "1")

    assert done.stderr.startswith("okstra: budget.tokens does not count plain")
    assert resumed.stderr.startswith("okstra: --budget-usd does not count plain")


def test_a_workflow_of_ones_own_says_so_once(panel):
    panel.seat("ann")
    asks = "    for name in 'ab':\n        await ctx.ask(name, 'Go.', provider='ann')\n"
    panel.project.write("flow.py", f"async def flow(ctx):\n{asks}")

    done = panel.project.okstra("workflow", "flow.py:flow", "--budget-usd", "1")

    assert (done.code, done.stderr.count("--budget-usd does not count ann")) == (0, 1)


def test_jobs_at_once_share_what_is_left():
    run = Round([planned(name, provider="p") for name in "abc"], budget=Budget(usd=9))
    run.advance()
    state, in_flight = run.state, InFlight()
    in_flight.accounts = {job: Account() for job in state.jobs.values()}
    a, b, c = in_flight.accounts.values()

    for account in (a, b):
        account.cap_usd = in_flight.share_of(state, state.batches[0])
    assert (a.cap_usd, b.cap_usd) == (3, 3)
    run.end("a", usage=Usage(cost_usd=1))
    assert in_flight.share_of(state, state.batches[0]) == 5

    b.spent, c.spent = Spend(usd=3), Spend(usd=4.9)
    assert not in_flight.is_over(state, state.batches[0])
    c.spent.usd = 5
    assert in_flight.is_over(state, state.batches[0])


def test_an_estimate_is_journaled_marked_and_counted(project):
    set_prices(project, {"m": {"input": 1000, "output": 1000}})
    project.write("../home/.codex/config.toml", 'model = "m"')
    project.install("codex", f"cat {recording('codex', 'ok')}")

    done = project.dispatch([agent(n, "codex") for n in "ab"], concurrency=1, budget={"usd": 0.5})

    assert done.endings == {"a": ("completed", None), "b": ("not-run", "budget")}
    assert done.json["usage"]["costUsd"] == done.rows["a"]["usage"]["estimatedUsd"] == 0.57
    set_prices(project, {})
    assert "~$0.57 (estimated)" in project.okstra("status").stdout


def test_gemini_is_priced_by_the_model_that_its_stream_names(project):
    set_prices(project, {"gemini-2.5-pro": {"input": 1000, "output": 1000}})
    project.install("gemini", f"cat {recording('gemini', 'ok')}")

    assert project.dispatch([agent("a", "gemini")]).json["usage"]["estimatedUsd"] == 1.042


def test_a_run_overshoots_by_at_most_two_requests_for_each_running_job(project):
    set_prices(project, A_DOLLAR_A_REQUEST)
    project.install(
        "claude", f'exec {sys.executable} -IS {project.write("spender.py", SPENDER)} "$@"'
    )

    done = project.dispatch([agent(n, "claude") for n in "abc"], concurrency=2, budget={"usd": 5})

    requests = len(project.read("requests"))
    assert 5 <= requests <= 5 + 2 * 2
    assert 5 <= done.json["usage"]["estimatedUsd"] <= requests
    assert set(done.endings.values()) == {("not-run", "budget")}
    assert "--max-budget-usd 2.5" in project.read("a.argv")
    assert not Path(project.root, "c.argv").exists()

    project.write("thrifty", "")
    assert project.okstra("resume", "--budget-usd", "100").code == 0


@pytest.mark.parametrize(("budget", "status"), [({"usd": 1}, "not-run"), ({}, "error")])
def test_claudes_own_cap_is_a_budget_stop_and_no_retry(project, budget, status):
    result = {"type": "result", "subtype": "error_max_budget_usd", "is_error": True}
    project.install("claude", f"echo '{json.dumps(result | {'total_cost_usd': 1.1})}'; exit 1")

    done = project.dispatch([agent("w", "claude", retries=3)], budget=budget)

    assert (done.endings["w"], done.rows["w"]["attempt"]) == ((status, "budget"), 1)


def test_opencode_is_ended_at_its_next_step_and_the_users_price_outranks_its_zero(project):
    set_prices(project, A_DOLLAR_A_REQUEST)
    part = {"reason": "tool-calls", "tokens": {"input": 1}, "cost": 0}
    finish = json.dumps({"type": "step_finish", "part": part})
    step = f"""echo '{{"type": "step_start"}}'; sleep 0.4; echo '{finish}'"""
    project.install("opencode", f"while :; do {step}; done")

    done = project.dispatch([agent("w", "opencode", model="m")], budget={"usd": 2})

    assert done.endings["w"] == ("not-run", "budget")
    assert done.json["usage"]["estimatedUsd"] in (2, 3)


@pytest.mark.real_processes
def test_an_executor_that_the_budget_has_stopped_finds_its_work_again(shop):
    capped = {"type": "result", "subtype": "error_max_budget_usd", "is_error": True}
    ends = [capped | {"total_cost_usd": 1}, {"type": "result", "result": "Done."}]
    first, second = (f"echo '{json.dumps(end)}'" for end in ends)
    shop.project.install(
        "claude", f'[ "$OKSTRA_ATTEMPT" = 1 ] && {{ {MEND}; {first}; exit 1; }}; {second}'
    )
    flags = ["--type", "implementation", "--executor", "claude", "--access", "write"]
    flags += ["--check", CHECK, "--review", "never", "--budget-usd", "1", "--json"]

    assert shop.project.okstra("run", "Make add add.", *flags).json["outcome"] == "failed"
    assert shop.project.okstra("resume", "--budget-usd", "2", "--json").json["outcome"] == "passed"
    shop.assert_valid()
