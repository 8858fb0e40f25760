"""One suite for every backend: what an attempt gets, and what it leaves."""

import json
import os
import stat
from pathlib import Path

import pytest

from tests.support import held, job, wait_until

pytestmark = pytest.mark.usefixtures("backend")


def test_each_way_to_end_has_its_status_and_reason(project):
    project.write("stale.md", "from last week")
    done = project.dispatch(
        [
            job("fine", ["echo", "hello"]),
            job("quiet", ["true"]),
            job("fails", "echo why >&2; exit 3"),
            job("killed", "kill -KILL $$"),
            job("missing", ["no-such-program"], retries=2),
            job("late", "sleep 60", timeoutSeconds=0.3, retries=2),
            job("silent", "echo once; sleep 60", idleTimeoutSeconds=0.3),
            job(
                "chatty",
                "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo .; sleep 0.25; done",
                idleTimeoutSeconds=2,
            ),
            job("no-result", "true", resultPath="out/none.md"),
            job("empty-result", ': > "$OKSTRA_RESULT_PATH"', resultPath="out/empty.md"),
            job("old-result", "true", resultPath="stale.md"),
            job("fifo-result", 'mkfifo "$OKSTRA_RESULT_PATH"', resultPath="out/fifo.md"),
            job("folder-result", 'mkdir "$OKSTRA_RESULT_PATH"'),
            job("flood", "yes", maxLogBytes=100_000),
        ]
    )

    assert done.code == 1
    assert done.endings == {
        "fine": ("completed", None),
        "quiet": ("completed", None),
        "fails": ("error", "exit-nonzero"),
        "killed": ("error", "signal"),
        "missing": ("error", "did-not-launch"),
        "late": ("timeout", "deadline"),
        "silent": ("timeout", "idle-timeout"),
        "chatty": ("completed", None),
        "no-result": ("error", "result-missing"),
        "empty-result": ("error", "result-missing"),
        "old-result": ("error", "result-missing"),
        "fifo-result": ("error", "result-invalid"),
        "folder-result": ("error", "result-invalid"),
        "flood": ("error", "log-limit"),
    }
    assert {row["attempt"] for row in done.rows.values()} == {1}
    assert (done.rows["fails"]["exitCode"], done.rows["killed"]["exitCode"]) == (3, 137)
    assert os.path.getsize(done.rows["flood"]["logPath"]) == 100_000
    assert project.read("stale.md") == "from last week"
    errors = [json.loads(line) for line in project.read(done.json["errorsLogPath"]).splitlines()]
    assert len(errors) == 11
    assert [error["logTail"] for error in errors if error["workerId"] == "fails"] == ["why\n"]


def test_the_log_is_byte_for_byte_and_is_the_result_stored_once(project):
    script = r"printf 'a\377\r\n\033[1m'; printf b > /dev/stderr; printf c"
    row = project.dispatch([job("w", script)]).rows["w"]

    assert Path(row["logPath"]).read_bytes() == b"a\xff\r\n\x1b[1mbc"
    assert os.path.samefile(row["logPath"], row["resultPath"])
    assert "/worker-results/" in row["resultPath"]


def test_log_and_sidecar_are_live(project, backend):
    row = project.dispatch([job("w", f"printf early; {held('w')}; exit 4")], "--detach").rows["w"]
    worker = project.process("w")
    pid = None if backend == "ray" else worker.pid  # A node's pid means nothing here.
    wait_until(lambda: project.read(row["logPath"]) == "early")
    sidecar = json.loads(wait_until(lambda: project.read(row["statusSidecarPath"])))
    assert (sidecar["stage"], sidecar["pid"], sidecar["attempt"]) == ("started", pid, 1)

    project.release("w")
    assert project.okstra("wait").code == 1
    sidecar = json.loads(project.read(row["statusSidecarPath"]))
    assert (sidecar["stage"], sidecar["exitCode"], sidecar["reason"]) == (
        "exited",
        4,
        "exit-nonzero",
    )


def test_a_retry_keeps_the_earlier_log_and_answer(project):
    script = 'echo "try $OKSTRA_ATTEMPT" | tee "$OKSTRA_RESULT_PATH"; [ "$OKSTRA_ATTEMPT" = 3 ]'
    done = project.dispatch([job("w", script, retries=2, resultPath="out.md")])

    assert (done.code, done.rows["w"]["attempt"]) == (0, 3)
    assert project.read("out.md") == project.read(done.rows["w"]["logPath"]) == "try 3\n"
    for pattern in ("prompts/*.attempt-*.log", "worker-results/*.attempt-*.md"):
        kept = sorted(Path(done.json["runDir"]).glob(pattern))
        assert [path.read_text() for path in kept] == ["try 1\n", "try 2\n"]


def test_the_worker_gets_the_dispatchers_environment(project, backend):
    if backend == "ray":
        pytest.skip("it gets the node's: see tests/ray/test_nodes.py")
    if backend == "tmux-pane":
        project.env["OF_THE_SERVER"] = "1"
        project.tmux("new-session", "-d", "sleep 600")
        del project.env["OF_THE_SERVER"]
    project.env |= {"OF_THE_LEAD": "1", "CLAUDECODE": "1", "ANTHROPIC_API_KEY": "dummy", "PWD": "/"}
    (project.root / "sub").mkdir()
    done = project.dispatch([job("w", ["env"], cwd="sub", env={"OWN": "x y"}, dutyId="analysis")])

    row = done.rows["w"]
    env = dict(line.split("=", 1) for line in project.read(row["logPath"]).splitlines())
    assert not {"OF_THE_SERVER", "CLAUDECODE"} & env.keys()
    assert (
        env.items()
        >= {
            "OF_THE_LEAD": "1",
            "ANTHROPIC_API_KEY": "dummy",
            "OWN": "x y",
            "PWD": str(project.root / "sub"),
            "OKSTRA_WORKER_ID": "w",
            "OKSTRA_ATTEMPT": "1",
            "OKSTRA_DUTY": "analysis",
            "OKSTRA_PROMPT_PATH": row["promptPath"],
            "OKSTRA_RESULT_PATH": row["resultPath"],
            "OKSTRA_RUN_DIR": done.json["runDir"],
        }.items()
    )


@pytest.mark.real_exec
def test_values_of_env_stay_in_one_private_file(project):
    secret = "s3cret-value"
    script = f'{held("w")}; echo "token is $TOKEN"; exit 1'
    dispatch = project.start_dispatch([job("w", script, env={"TOKEN": secret})])
    worker = project.process("w")
    assert not any(secret in " ".join(p.cmdline()) for p in [worker, *worker.parents()[:3]])
    project.release("w")
    done = project.finish(dispatch)

    views = [done, project.status(), project.okstra("logs"), project.okstra("logs", "--json")]
    views.append(project.okstra("dispatch", "jobs-0.json", "--dry-run", "--json"))
    assert not any(secret in view.stdout + view.stderr for view in views)
    stored = [path for path in (project.root / ".okstra").rglob("*") if path.is_file()]
    holders = {path for path in stored if secret.encode() in path.read_bytes()}
    [private] = holders - {Path(done.rows["w"]["logPath"])}
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_large_prompt_cannot_jam_stdin(project):
    prompt = "line\u2028\n" * 300_000
    done = project.dispatch(
        [
            job("echoes", ["cat"], prompt=prompt),
            job("deaf", "echo no thanks; exit 7", prompt=prompt),
            job("stuck", "sleep 60", prompt=prompt, timeoutSeconds=0.3),
            job("none", ["cat"]),
        ]
    )

    assert project.read(done.rows["echoes"]["resultPath"]) == prompt
    assert done.rows["deaf"]["message"] == "exited with code 7: no thanks"
    assert done.endings["stuck"] == ("timeout", "deadline")
    assert done.endings["none"] == ("completed", None)


def test_a_long_command_and_odd_names_stay_text(project):
    words = ["x" * 50_000, "a;", "$(touch owned)", "#(touch owned)"]
    done = project.dispatch(
        [job("हिन्दी-작업.1", ["printf", "%s|", *words], role="#(touch owned);")]
    )

    assert project.read(done.rows["हिन्दी-작업.1"]["resultPath"]) == "|".join(words) + "|"
    assert not (project.root / "owned").exists()


@pytest.mark.real_exec
def test_the_projects_modules_do_not_shadow_ours(project):
    for name in ("json", "okstra", "socket", "psutil", "sitecustomize", "typing"):
        project.write(f"{name}.py", f"open({str(project.root / 'shadowed')!r}, 'w')")

    assert project.dispatch([job("w", ["true"])], "--detach").code == 0
    assert project.okstra("wait").code == 0
    assert not (project.root / "shadowed").exists()


def test_workers_start_with_default_signals_and_only_three_descriptors(project):
    done = project.dispatch([job("pipe", "yes | head -1"), job("fds", ["ls", "/dev/fd/"])])

    assert project.read(done.rows["pipe"]["logPath"]) == "y\n"
    assert len(project.read(done.rows["fds"]["logPath"]).split()) <= 5  # `ls` opens its own.


def test_the_worker_gets_the_dispatchers_umask(project, backend):
    if backend == "tmux-pane":
        project.tmux("new-session", "-d", "sleep 600")

    done = project.okstra(*project.dispatch_arguments([job("w", "umask")]), umask=0o057)

    assert project.read(done.rows["w"]["logPath"]) == "0057\n"
