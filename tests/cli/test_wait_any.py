"""`wait --any` gives each end of a job exactly once."""

import json

import pytest

from okstra.cli.views import endings as view
from okstra.journal.file import JournalReader
from okstra.journal.project import find_run
from okstra.observe.endings import Endings
from tests.support import held, job


def wait_any(project, cursor, *flags):
    return project.okstra("wait", "--any", *(["--after", cursor] if cursor else []), *flags)


def ends(done):
    return [(end["workerId"], end["status"]) for end in done.json["ended"]]


def test_the_cursor_goes_on_across_a_retry_a_resume_and_a_later_batch(project):
    flaky = job("flaky", "test -e tried || { touch tried; exit 1; }", retries=1)
    slow = job("slow", f"{held('slow')}; test -e ok", retries=0)
    run = project.dispatch([flaky, slow], "--detach").json["runId"]

    first = wait_any(project, None, "--json")
    assert (first.code, ends(first), first.json["more"]) == (0, [("flaky", "completed")], True)
    early = wait_any(project, cursor := first.json["cursor"], "--summary", "--timeout", 0)
    assert (early.code, ends(early), early.json["cursor"]) == (2, [], cursor)
    project.release("slow")
    project.okstra("wait")
    project.write("ok", "")
    project.okstra("resume", "--retry-failed")
    project.dispatch([job("later", "true")], "--run", run)

    rest = wait_any(project, cursor, "--json")
    assert rest.code == 1
    assert ends(rest) == [("slow", "error"), ("slow", "completed"), ("later", "completed")]
    last = wait_any(project, rest.json["cursor"], "--json")
    assert (last.code, ends(last), last.json["more"]) == (0, [], False)
    assert "No job is left to wait for" in wait_any(project, rest.json["cursor"]).stdout


@pytest.mark.parametrize(
    ("key", "count"), [("k", 25), ("/".join(["한" * 42] * 5), 3), ("/".join(["한" * 42] * 3), 8)]
)
def test_a_summary_gives_fewer_of_many_that_end_at_once(project, key, count):
    names = [f"{'w' * 100}{n}" for n in range(count)]
    jobs = [job(name, "true", dependsOn=["bad"]) for name in names]
    project.dispatch([job("fine", "true"), job("bad", "false", retries=0), *jobs], taskKey=key)

    seen, cursor, more = [], None, True
    while more:
        done = wait_any(project, cursor, "--summary")
        assert len(done.stdout.encode()) <= 2000
        seen += [name for name, _ in ends(done)]
        cursor, more = done.json["cursor"], done.json["more"]
        assert not more or f"--after {cursor}" in done.json["next"]
        assert done.json.get("omitted", {}).get("ended", 0) == count + 2 - len(seen)

    assert sorted(seen) == sorted(["fine", "bad", *names])


def test_ends_that_come_in_a_burst_after_the_wait_are_not_hidden_by_the_index(project, monkeypatch):
    run = project.dispatch([job("first", "true")]).json["runId"]
    printed = []
    monkeypatch.setattr(view.terminal, "emit", printed.append)
    with JournalReader(layout := find_run(project.root, run)) as journal:
        endings = Endings(journal, None)
        padded = [job(f"late{n}", f"true # {'x' * 70_000}") for n in range(2)]
        project.dispatch(padded, "--run", run)
        assert layout.index.exists()

        view.print_some(journal, endings, [])

    seen = json.loads(*printed)
    assert (len(seen["ended"]), seen["more"]) == (3, False)


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_an_interrupt_is_no_end(project, stop):
    supervisor = project.start_dispatch([job("a", held("a"))])
    project.process("a")
    getattr(supervisor, stop)()
    supervisor.wait()
    project.release("a")
    project.okstra("resume")

    assert ends(wait_any(project, None, "--json")) == [("a", "completed")]


def test_a_cursor_that_is_not_of_this_run_is_refused(project):
    project.dispatch([job("a", "true")])
    cursor = wait_any(project, None, "--json").json["cursor"]
    assert wait_any(project, f"0{cursor[1:]}").code == 64
    project.dispatch([job("a", "true")])

    for bad in (cursor, "1", ""):
        done = project.okstra("wait", "--any", "--after", bad, "--summary")
        assert (done.code, done.json["ok"]) == (64, False)
