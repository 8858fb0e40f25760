"""Each ending names commands, and these tests run them as a user would paste them."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.panel import INJECTION, Panel
from tests.planning.plans import plan_of, stage
from tests.shop import CHECK, MEND, Shop
from tests.support import agent, held, job, wait_until


def named(text):
    """The commands of the `Next:` lines, which must be the last."""
    found = re.search(r"^Next:   (.*(?:\n        .*)*)\n\Z", text, re.MULTILINE)
    assert found, text
    commands = [line.strip() for line in found[1].splitlines()]
    advised = re.findall(r"^    (okstra \S+) ", text, re.MULTILINE)
    assert not any(command.startswith(tuple(advised)) for command in commands), text
    return commands


def paste(project, command):
    program, *words = shlex.split(command)
    assert program == "okstra"
    return project.okstra(*words)


def follow(project, text, *verbs):
    """Run the named commands, which must be these and must succeed. Return the last outcome."""
    commands = named(text)
    assert [command.split()[1] for command in commands] == list(verbs)
    outcomes = [paste(project, command) for command in commands]
    assert [done.code for done in outcomes] == [0] * len(verbs), outcomes
    return outcomes[-1]


def dispatch(project, jobs, *flags):
    project.write("jobs.json", json.dumps(jobs))
    return project.okstra("dispatch", "jobs.json", *flags)


def test_a_failed_batch_leads_to_its_log_a_retry_and_its_results(project):
    failed = dispatch(project, [job("w", "test -e tried || { touch tried; false; } && echo 42")])

    retried = follow(project, failed.stdout, "logs", "resume")

    assert follow(project, retried.stdout, "results").stdout == "==> w <==\n42\n"


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_a_stopped_batch_leads_to_its_end(project, how):
    project.write("jobs.json", json.dumps([job("w", held("w")), job("x", "true", round=2)]))
    running = project.start("dispatch", "jobs.json")
    wait_until(lambda: project.status().json.get("counts", {}).get("in-progress"))
    said = None if how == "interrupt" else project.okstra(how).stdout
    if how == "interrupt":
        running.send_signal(signal.SIGINT)
    ending = project.finish(running).stdout
    project.release("w")

    assert named(said or ending) == named(ending)
    assert "2 completed" in follow(project, ending, "resume").stdout


def test_a_dry_run_leads_to_the_real_one_and_prune_to_its_deletion(project):
    planned = dispatch(project, [job("w", "touch ran")], "--dry-run", "--request-id", "it's me")
    assert not (project.root / "ran").exists()

    follow(project, planned.stdout, "dispatch")
    listed = project.okstra("prune", "--older-than", "0s")

    assert (project.root / "ran").exists()
    assert follow(project, listed.stdout, "prune").stdout.splitlines()[-1].startswith("deleted 1")


@pytest.mark.parametrize(
    "words",
    [
        ["dispatch", "-"],
        ["map", "--command", "echo {item}"],
        ["map", "--glob", "*.txt", "--command", "true\ntrue"],
    ],
    ids=["jobs-on-stdin", "items-on-stdin", "two-lines"],
)
def test_a_dry_run_names_no_command_that_would_do_something_else(project, words):
    project.write("a.txt", "")

    planned = project.okstra(*words, "--dry-run", input=json.dumps([job("w", "true")]))

    assert planned.stdout.endswith("\nTo start it, repeat the command without --dry-run.\n")


def test_a_paused_batch_leads_to_its_end(project):
    dispatch(project, [job("w", held("w")), job("x", "true", round=2)], "--detach")
    paused = project.okstra("pause")
    project.release("w")

    assert named(project.okstra("status").stdout) == named(paused.stdout)
    assert "2 completed" in follow(project, paused.stdout, "resume").stdout


def test_a_spent_budget_leads_to_a_larger_one(project):
    project.define_providers(plain="echo 42")
    batch = {"jobs": [agent("w", "plain")], "budget": {"tokens": 0}}
    stopped = dispatch(project, batch)

    assert "--budget-tokens" in named(stopped.stdout)[0]
    assert "1 completed" in follow(project, stopped.stdout, "resume").stdout


def test_a_detached_batch_can_be_watched_and_awaited(project):
    started = dispatch(project, [job("w", held("w"))], "--detach")
    project.release("w")

    assert "1 completed" in follow(project, started.stdout, "watch", "wait").stdout


@pytest.mark.parametrize(("findings", "verbs"), [([INJECTION], ["show", "fix"]), ([], ["show"])])
def test_a_review_leads_to_its_report(project, findings, verbs):
    panel = Panel(project, in_process=True)
    panel.commit()
    panel.seat("ann", *findings)
    nothing = project.okstra("review", "--workers", "ann")
    offer, _ = re.findall("`(okstra .*?)`", nothing.stderr)

    commands = named(paste(project, f"{offer} --workers ann").stdout)

    assert [command.split()[1] for command in commands] == verbs
    assert paste(project, commands[0]).code == 0


def test_an_edited_report_leads_to_a_new_rendering_and_a_missing_result_to_the_logs(project):
    panel = Panel(project, in_process=True)
    panel.commit()
    panel.seat("ann", INJECTION)
    done = project.okstra("review", "--commit", "HEAD", "--workers", "ann", "--json")
    Path(done.json["reportDataPath"].replace(".data.json", ".md")).write_text("All is well.")

    assert project.okstra("validate-run", "--json").stderr == ""
    follow(project, project.okstra("validate-run").stderr, "render-final-report")
    valid = project.okstra("validate-run")
    assert (valid.code, valid.stderr) == (0, "")

    Path(done.rows["ann-worker"]["resultPath"]).unlink()
    follow(project, project.okstra("validate-run").stderr, "logs")


def test_logs_lead_to_the_status_only_on_a_terminal(project):
    dispatch(project, [job("w", "true")])
    screen, terminal = pty.openpty()

    logs = project.start("logs", "--worker", "w", stdout=terminal, stderr=subprocess.PIPE)
    _, said = logs.communicate(timeout=60)
    os.close(terminal)
    os.close(screen)

    follow(project, os.fsdecode(said), "status")
    assert project.okstra("logs").stderr == ""


def test_a_revision_or_an_agent_in_place_of_the_task_leads_to_its_flag(project):
    panel = Panel(project, in_process=True)
    panel.commit()
    panel.seat("ann")

    def remarks(*words):
        return project.okstra("review", *words, "--workers", "ann", "--dry-run").stderr

    assert "`--base HEAD` or `--commit HEAD`?" in remarks("HEAD..main")
    assert "list it in --workers" in remarks("codex")
    assert "agents' task" not in remarks("security") + remarks("HEAD", "--commit", "HEAD")


def test_a_finding_in_place_of_a_run_is_named_as_one(project):
    dispatch(project, [job("w", "true")])

    assert "That is a finding's id" in project.okstra("apply", "F-001").stderr


def test_a_plan_leads_through_its_question_to_an_approval(project):
    panel = Panel(project, in_process=True)
    question = {"id": "C-001", "question": "Which currency?"}
    draft = {"implementationPlanning": plan_of(stage(1, "Send one key"))}
    panel.seat("ann", plan=draft | {"clarificationItems": [question]}, replan=draft)
    planned = project.okstra("plan", "Charge once.", "--dry-run", "--workers", "ann")
    asked = follow(project, planned.stdout, "plan")

    ready = follow(project, asked.stdout, "answer", "resume")

    [command] = named(follow(project, ready.stdout, "approve").stdout)
    assert command.startswith("okstra implement --plan ")


def test_a_failed_implementation_leads_to_a_retry_and_then_into_the_checkout(project):
    shop = Shop(project)
    work = f'if [ -e "$HOME/able" ]; then {MEND}; else echo "# no idea" >> calc.sh; fi'
    shop.agent("ed", implement=work, fix=work)
    flags = ["--check", CHECK, "--executor", "ed", "--max-fixes", "1"]
    failed = project.okstra("implement", "Make add add.", *flags)
    (project.home / "able").touch()

    assert "2 + 2 is not 0" in paste(project, named(failed.stdout)[0]).stdout
    passed = follow(project, failed.stdout, "logs", "diff", "resume")
    applied = follow(project, passed.stdout, "diff", "apply")

    assert named(applied.stdout) == ["okstra review --since-last"]
    assert "Running the checks before the change" in failed.stderr
    assert f"`{CHECK}` failed with exit code 1" in failed.stderr
    assert f"`{CHECK}` passed" in passed.stderr


def test_a_check_that_never_passed_leads_to_another_one(project):
    shop = Shop(project)
    shop.agent("ed", implement=MEND)
    flags = ["--check", f"{CHECK}; false", "--executor", "ed", "--max-fixes", "0"]
    failed = project.okstra("implement", "Make add add.", *flags)
    revise, resume = re.findall("`(okstra .*?)`", failed.stdout)

    assert paste(project, revise.replace("CMD", shlex.quote(CHECK))).code == 0
    assert paste(project, resume).code == 0


def test_an_empty_project_leads_to_a_first_command(project):
    assert named(project.okstra("init", "--host", "claude").stdout) == ["okstra doctor"]
    listed = follow(project, project.okstra("ps").stderr, "status")
    assert named(listed.stderr) == ["okstra review"]
    for command in ("status", "show", "logs"):
        assert "`okstra review`" in project.okstra(command).stderr


def test_a_change_is_named_in_full_from_another_project_and_shown_once_pruned(project, tmp_path):
    shop = Shop(project)
    shop.agent("ed", implement=MEND)
    project.okstra(
        "implement", "Make add add.", "--check", CHECK, "--executor", "ed", "--no-canary"
    )
    (elsewhere := tmp_path / "elsewhere" / ".okstra").mkdir(parents=True)

    shown = project.okstra("diff", "--project-root", project.root, cwd=elsewhere.parent)
    waited = project.okstra("wait", "--project-root", project.root, cwd=elsewhere.parent)

    [command] = named(shown.stderr)
    assert named(waited.stdout)[1] == command
    assert project.okstra(*shlex.split(command)[1:], cwd=elsewhere.parent).code == 0
    assert project.okstra("prune", "--older-than", "0s", "--yes").code == 0
    pruned = project.okstra("show")
    assert (pruned.code, pruned.stderr) == (0, "")
    assert named(pruned.stdout) == ["okstra show adhoc/implementation-001 --open"]
