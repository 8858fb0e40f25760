"""A usage limit that will not be waited for: what it stops, what is said, and how a run goes on."""

import json
import signal
from datetime import timedelta

import pytest

from okstra import RunFailed
from okstra.contracts import events as ev
from okstra.contracts.base import Reason
from okstra.contracts.batch import ShellLimit
from okstra.contracts.workflow_spec import RosterMember
from okstra.journal.pauses import pause_rows
from okstra.journal.retry import Failure, jobs_to_requeue
from okstra.journal.transitions import is_allowed, may_append
from okstra.testing import Exit, Script
from tests.journal.runs import START, planned
from tests.panel import INJECTION, report_of
from tests.planning.plans import SOUND
from tests.shop import MEND
from tests.supervisor.test_scheduling import Round
from tests.support import agent, job, wait_until

IN_FIVE_HOURS = Failure(Reason.RATE_LIMITED, "", resets_at=START + timedelta(hours=5))
NO_CREDIT = Failure(Reason.QUOTA_EXHAUSTED, "")
REFUSAL = "You've hit your usage limit. Try again in 5 hours"
REFUSES = f'echo "{REFUSAL}" >&2; exit 1'


def resume(run, **keys):
    requeued = [job.id for job in jobs_to_requeue(run.state, retry_failed=False)]
    run.record(ev.RunResumed(requeued=requeued, **keys), ev.SupervisorStarted(pid=1))
    return run.advance()


@pytest.mark.parametrize("limit", [IN_FIVE_HOURS, NO_CREDIT])
def test_nothing_more_starts_on_that_model_and_the_others_go_on(limit):
    jobs = [
        planned("a", provider="p"),
        planned("b", provider="p"),
        planned("c", provider="p", fallback=["q"]),
        planned("d", provider="p", model="small"),
    ]
    run = Round(jobs, concurrency=1, fail_fast=True)
    run.advance()

    assert run.finish("a", limit) == ["c"]
    assert run.state.jobs["c"].provider == "q"
    assert run.finish("c") == ["d"]
    assert run.finish("d") == []
    assert run.reasons() == {"a": limit.reason, "b": "rate-limited"}
    assert resume(run) == ["a"]


def test_a_job_that_was_chosen_just_before_the_limit_was_met_does_not_start():
    run = Round([planned(name, provider="p") for name in "ab"], concurrency=2)
    first, late = run.scheduler.next_steps(run.now).start
    start = ev.AttemptStarted(worker_id=late.id, attempt=1, provider="p")
    run.start(first.id)
    assert may_append(run.state, start, run.now)

    run.finish(first.id, IN_FIVE_HOURS)

    assert not may_append(run.state, start, run.now)
    assert may_append(run.state, start, IN_FIVE_HOURS.resets_at)
    assert is_allowed(run.state, start)  # Or a stored journal that has it would not open.
    run.scheduler.give_back(late)
    assert (run.advance(), run.reasons()[late.id]) == ([], "rate-limited")


def test_jobs_with_a_fallback_do_not_each_try_the_limited_model():
    run = Round([planned(name, provider="p", fallback=["q"]) for name in "ab"], concurrency=1)
    run.advance()

    assert run.finish("a", IN_FIVE_HOURS) == ["a"]
    assert [job.provider for job in run.state.jobs.values()] == ["q", "q"]
    [pause] = pause_rows(run.state, "r", run.now, owned=True)
    assert (pause.provider, pause.until, pause.held) == ("p", IN_FIVE_HOURS.resets_at, [])


def test_a_hold_ends_when_the_limit_lifts():
    jobs = [planned("a", provider="p"), planned("slow"), planned("b", provider="p")]
    jobs[2].depends_on = ["slow"]
    run = Round(jobs)
    run.advance()
    run.finish("a", IN_FIVE_HOURS)
    run.pass_time(5 * 3600)

    assert run.finish("slow") == ["b"]


def test_when_ready_waits_past_the_bound_and_then_starts():
    run = Round([planned(name, provider="p") for name in "ab"], concurrency=1)
    run.advance()
    run.finish("a", IN_FIVE_HOURS)

    assert resume(run, when_ready=True) == []
    assert run.steps.wake_at == IN_FIVE_HOURS.resets_at
    assert resume(run, when_ready=True) == []  # As after an interrupt.
    run.now = run.steps.wake_at
    assert run.advance() == ["a"]


def test_a_limit_at_the_101st_of_200_jobs(project):
    is_served = '[ "${OKSTRA_WORKER_ID#j}" -lt 100 ] || [ -e lifted ]'
    project.define_providers(p=f"echo >> calls; {is_served} || {{ {REFUSES}; }}; echo done")
    jobs = [agent(f"j{n}", "p") for n in range(200)]
    jobs += [job(f"after{n}", "true", dependsOn=[f"j{n}"]) for n in range(150, 200)]
    project.write("jobs.json", json.dumps({"jobs": jobs, "concurrency": 4}))
    stopped = project.okstra("dispatch", "jobs.json")

    assert stopped.code == 1
    assert 101 <= len(project.read("calls")) <= 104
    assert (
        stopped.stdout.count("--when-ready` waits")
        == stopped.stderr.count("nothing more starts")
        == 1
    )
    assert len(stopped.stdout.splitlines()) < 10
    assert "not-run (" not in stopped.stderr
    assert stopped.stdout.endswith("Next:   okstra resume adhoc/dispatch-001 --when-ready\n")
    seen = project.status()
    [pause] = seen.json["pauses"]
    assert (pause["provider"], len(pause["held"])) == ("p", 150)
    assert pause["until"] in stopped.stdout
    assert seen.endings["j199"] == ("not-run", "rate-limited")

    project.write("calls", "")
    project.write("lifted", "")
    resumed = project.okstra("resume", "--json")

    assert (resumed.code, len(project.read("calls"))) == (0, 100)
    assert "pauses" not in resumed.json


def test_when_ready_is_detached_seen_and_interrupted_and_another_provider_takes_over(project):
    project.define_providers(p=f"echo >> calls; {REFUSES}", q="echo answer")
    project.dispatch([agent("a", "p"), agent("b", "p")], concurrency=1)

    waiting = project.okstra("resume", "--when-ready", "--detach", "--json")
    [pause] = waiting.json["pauses"]
    assert waiting.rows["b"]["pausedUntil"] == pause["until"]
    assert f"until {pause['until']}; its jobs wait" in project.okstra("status").stdout

    project.write("supervisor.pid", f"{waiting.json['supervisorPid']}\n")
    project.process("supervisor").send_signal(signal.SIGINT)
    wait_until(lambda: project.status().json["status"] == "interrupted")
    assert "--when-ready` waits" in project.okstra("status").stdout

    project.okstra("resume", "--when-ready", "--detach")
    moved = project.okstra("resume", "--provider", "q:big", "--json")
    row = moved.rows["a"]
    assert (moved.code, project.read("calls")) == (0, "\n")
    assert (row["provider"], row["modelExecutionValue"], row["fallbackFrom"]) == ("q", "big", ["p"])


@pytest.mark.parametrize(
    ("name", "words"),
    [("qq", "expected provider"), ("ruff", "is an analyser"), ("gemini", "is not installed")],
)
def test_a_provider_that_cannot_take_the_jobs_is_refused(project, name, words):
    project.define_providers(p=REFUSES)
    project.dispatch([agent("a", "p")])
    before = project.events()

    refused = project.okstra("resume", "--provider", name)

    assert (refused.code, project.events()) == (2, before)
    assert words in refused.stderr


def test_a_review_that_lacks_a_limited_worker_fails_and_a_move_counts_the_new_family(panel):
    panel.seat("ann", INJECTION, reverify={})
    panel.seat("bob", INJECTION, reverify={})
    panel.config["providers"]["bob"]["command"] = ["sh", "-c", REFUSES]
    panel.seat("ann", INJECTION, reverify={})

    stopped = panel.run()
    assert (stopped.code, stopped.json["status"]) == (1, "failed")
    assert panel.project.okstra("status").stdout.count("--when-ready` waits") == 1

    moved = panel.project.okstra("resume", "--provider", "ann", "--json")
    report = report_of(moved)
    assert (moved.code, "pauses" in moved.json) == (0, False)
    assert [(m["provider"], m["answered"]) for m in report["roster"]] == [("ann", True)] * 2
    assert "one-family" in report["verdictCard"]["caveats"]
    assert panel.project.okstra("validate-run").code == 0


def test_a_plan_is_not_voted_on_again_while_a_verifier_is_limited(panel):
    draft = {"implementationPlanning": SOUND, "clarificationItems": []}
    panel.seat("bob", plan=draft)
    bob = panel.config["providers"]["bob"]
    limited = f'[ "$OKSTRA_DUTY.$OKSTRA_ATTEMPT" = plan-verify.1 ] && {{ {REFUSES}; }}; exec "$@"'
    bob["command"] = ["sh", "-c", limited, "sh", *bob["command"]]
    panel.seat("ann", plan=draft)

    assert panel.run("--type", "implementation-planning").code == 1
    resumed = panel.project.okstra("resume", "--json")

    assert (resumed.code, resumed.json["gateResult"]) == (0, "passed")
    assert resumed.json["counts"]["completed"] == len(resumed.rows) == 5


@pytest.mark.parametrize("duty", ["implement", "review"])
def test_an_implementation_stops_at_a_limit_and_resume_goes_on(shop, duty):
    duties = {"implement": MEND, "review": """echo '{"findings": []}'"""}
    duties[duty] = f'[ -e "$HOME/lifted" ] || {{ {REFUSES}; }}; {duties[duty]}'

    stopped = shop.implement("--review", "always", **duties)
    assert (stopped.code, len(stopped.json["pauses"])) == (1, 1)

    (shop.project.home / "lifted").touch()
    resumed = shop.project.okstra("resume", "--json")
    assert (resumed.code, resumed.json["outcome"]) == (0, "passed")
    shop.assert_valid()


async def one_after_another(ctx):
    return [(await ctx.ask(name, "Go.", provider="claude")).value for name in "abc"]


async def test_a_workflow_of_ones_own_is_not_completed_with_held_jobs():
    script = Script({"a": "one", "*": Exit(1, "Your credit balance is too low")})
    with pytest.raises(RunFailed, match="claude has no credit or quota left, so 2 jobs are left"):
        await script.run_workflow(one_after_another)

    script.answers["*"] = "more"
    assert (await script.resume(one_after_another)).result == ["one", "more", "more"]
    assert [job.id for job in script.jobs] == ["a", "b", "b", "c"]


@pytest.mark.parametrize(
    ("keys", "name", "words"),
    [
        ({"access": "shell"}, "p", "p has no sandbox for the commands of a"),
        ({"mcpServers": {"docs": {"command": "cat"}}}, "p", "cannot be given the MCP servers"),
        ({"mcpServers": {"old": {"url": "http://127.0.0.1/sse"}}}, "codex", "the MCP servers"),
    ],
)
def test_no_job_moves_to_a_provider_without_its_sandbox_or_servers(project, keys, name, words):
    project.define_providers(p="echo answer")
    project.install("claude", "exit 1")
    project.dispatch([agent("a", "claude", retries=0, **keys)])
    before = project.events()

    refused = project.okstra("resume", "--retry-failed", "--provider", name)

    assert (refused.code, project.events()) == (2, before)
    assert words in refused.stderr


def test_naming_the_same_provider_takes_up_its_corrected_definition(project):
    project.define_providers(p="exit 1")
    project.dispatch([agent("a", "p", retries=0)])
    project.define_providers(p="echo mended")

    done = project.okstra("resume", "--retry-failed", "--provider", "p", "--json")

    assert project.read(done.rows["a"]["resultPath"]).strip() == "mended"


@pytest.mark.parametrize(
    ("has_sandbox", "wants_sandbox", "access"),
    [(True, True, "shell"), (False, True, "write"), (False, False, "shell")],
)
def test_a_moved_executor_keeps_its_shell_where_it_can(has_sandbox, wants_sandbox, access):
    limit = ShellLimit(providers=["p"], otherwise="write")
    keys = {"access": "shell", "sandbox": wants_sandbox, "shell_limit": limit}
    run = Round([planned("a", provider="p", **keys)])
    to = RosterMember(worker_id="q", provider="q", family="unknown")

    run.record(ev.JobsMoved(to=to, worker_ids=["a"], routes=[], has_sandbox=has_sandbox))

    assert run.state.jobs["a"].plan.as_run_by("q").access == access
