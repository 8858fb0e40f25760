"""`wait --any` gives each end of a job exactly once."""

import pytest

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


@pytest.mark.parametrize(("key", "count"), [("k", 25), ("/".join(["한" * 42] * 5), 3)])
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
        assert done.json.get("omitted", {}).get("ended", 0) == count + 2 - len(seen)

    assert sorted(seen) == sorted(["fine", "bad", *names])


def test_a_cursor_that_is_not_of_this_run_is_refused(project):
    project.dispatch([job("a", "true")])
    cursor = wait_any(project, None, "--json").json["cursor"]
    assert wait_any(project, f"0{cursor[1:]}").code == 64
    project.dispatch([job("a", "true")])

    for bad in (cursor, "1", ""):
        done = project.okstra("wait", "--any", "--after", bad, "--summary")
        assert (done.code, done.json["ok"]) == (64, False)
