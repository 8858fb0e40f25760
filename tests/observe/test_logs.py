import json

from tests.support import held, job


def test_follow_shows_output_live_and_ends_with_the_run(project):
    project.dispatch(
        [job("w", f"printf 'no newline yet'; {held('w')}; printf 'the end'")], "--detach"
    )
    follower = project.start("logs", "-f")

    assert any(line == "[w] | no newline yet\n" for line in follower.stdout)
    project.release("w")

    rest = follower.stdout.read()
    assert follower.wait() == 0
    assert rest.index("[w] | the end") < rest.index("completed")


def test_filters_attempts_and_json(project):
    project.dispatch(
        [job("a", 'echo "try $OKSTRA_ATTEMPT"; false', retries=1), job("b", "echo other")]
    )

    entries = list(
        map(json.loads, project.okstra("logs", "--json", "--worker", "a").stdout.splitlines())
    )
    assert [(e["attempt"], e["text"]) for e in entries if e["event"] == "output"] == [
        (1, "try 1"),
        (2, "try 2"),
    ]
    assert {entry["workerId"] for entry in entries} == {"a"}
    errors = project.okstra("logs", "--level", "error").stdout.splitlines()
    assert [line.split()[0] for line in errors] == ["[a]", "[okstra]"]
    assert project.okstra("logs", "--worker", "c").code == 2


def test_a_workers_escape_sequences_stay_text_everywhere(project):
    script = r"printf '\033]0;title\007\033[2J[bold]x\r[okstra] forged\033c\n'; false"
    project.write("jobs.json", json.dumps([job("w", script)]))

    views = [project.okstra(*words) for words in (["dispatch", "jobs.json"], ["logs"], ["status"])]

    for view in views:
        assert "[bold]x" in view.stdout
        assert "\x1b" not in view.stdout + view.stderr
        assert "\n[okstra] forged" not in view.stdout + view.stderr


def test_a_follower_whose_reader_has_gone_exits_while_the_run_is_quiet(project):
    project.dispatch([job("w", held("w"))], "--detach")
    follower = project.start("logs", "-f")
    assert any("[w]" in line for line in follower.stdout)

    follower.stdout.close()
    follower.stdout = None

    assert follower.wait(timeout=30) == 0
