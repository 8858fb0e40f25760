import json
import os
import pty
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import okstra
from tests.support import agent, held, job

HOSTILE = [
    "it's",
    'say "hi"',
    "two\nlines",
    "-n",
    "$(touch pwned) `touch pwned`",
    "{item}",
    "* \\",
    "",
]


def each(name, items, command, **keys):
    return job(name, command, forEach={"items": items}, **keys)


def texts(project, *flags):
    return [
        result["text"] for result in project.okstra("results", "--json", *flags).json["results"]
    ]


def git(project, *arguments):
    argv = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.check_output(argv, cwd=project.root, text=True)


def test_an_item_stays_one_word(project):
    commands = {
        "argv": ["printf", "<%s>", "{item}"],
        "bare": "printf '<%s>' {item}",
        "double": "printf '<%s>' \"{item}\"",
        "single": "printf '<%s>' '{item}'",
        "variable": "printf '<%s>' \"$OKSTRA_ITEM\"",
        "script": ["bash", "-c", "printf '<%s>' {item}"],
        "nested": "sh -c 'printf \"<%s>\" {item}'",
        "after-a-document": ": <<END\nit's\nEND\nprintf '<%s>' {item}",
        "in-a-document": 'x=$(cat <<END\n\'<{item}>\nEND\n); printf %s "${x#?}"',
        "substitution": "printf %s \"$(printf '<%s>' {item})\"",
    }

    done = project.dispatch([each(name, HOSTILE, command) for name, command in commands.items()])

    assert [row["item"] for row in done.rows.values()] == HOSTILE * len(commands)
    assert texts(project) == [f"<{item}>" for item in HOSTILE] * len(commands)
    assert not (project.root / "pwned").exists()


def test_a_group_is_awaited_whole_and_not_expanded_again(project):
    project.write("list.txt", "a\nb\n")
    group = job("doc", "test {item} = b -o -e mended && echo {item}", forEach={"lines": "list.txt"})
    listing = job("merge", 'cat "$OKSTRA_INPUTS"', dependsOn=["doc"])

    first = project.dispatch([group, listing])
    missing = project.okstra("results")
    alone = project.okstra("results", "--worker", "merge")
    project.write("list.txt", "other\n")
    project.write("mended", "")
    project.okstra("resume", "--retry-failed")
    later = project.dispatch([listing | {"workerId": "later"}], "--run", first.json["runId"])

    assert first.endings["merge"] == ("not-run", "dependency-failed")
    assert '"a" has no result: error: exit-nonzero' in missing.stderr
    assert (missing.code, alone.code, alone.stdout) == (0, 1, "")
    assert '"b" <==\nb\n' in missing.stdout
    rows = [row for row in later.rows.values() if row.get("group") == "doc"]
    wanted = [{key: row[key] for key in ("workerId", "item", "resultPath")} for row in rows]
    assert [entry["item"] for entry in wanted] == ["a", "b"]
    assert (
        list(map(json.loads, texts(project, "--worker", "merge", "--worker", "later")))
        == [wanted] * 2
    )


async def test_the_python_api_fans_out(project):
    fanned = okstra.Job(worker_id="a", command="true", for_each=okstra.ForEach(items=["x", "y"]))

    rows = await okstra.dispatch([fanned], project_root=project.root)

    assert [(row.item, row.status) for row in rows] == [("x", "completed"), ("y", "completed")]


def test_a_follow_up_keeps_its_item_and_is_told_of_the_inputs(project):
    project.define_providers(echo='grep -c about; echo "$OKSTRA_ITEM"')
    keys = {"forEach": {"items": ["x"]}, "dependsOn": "a", "inputs": True}
    *_, member = project.dispatch([job("a", "echo about"), agent("b", "echo", **keys)]).rows

    project.okstra("send", member, "Again")

    assert texts(project, "--worker", f"{member}.2")[0].split() == ["1", "x"]
    assert len(texts(project, "--worker", "b")) == 1


def test_commands_take_a_groups_name(project):
    jobs = [each("doc", ["a", "b"], f"echo on {{item}}; echo $$ >{{item}}.pid; {held('doc')}")]
    project.dispatch([*jobs, job("other", "echo elsewhere")], "--detach")
    project.process("a"), project.process("b")

    cancelled = project.okstra("cancel", "--worker", "doc", "--json").json["cancelled"]
    logs = project.okstra("logs", "--worker", "doc").stdout

    assert [name[:6] for name in cancelled] == ["doc-a-", "doc-b-"]
    assert ("on a" in logs, "on b" in logs, "elsewhere" in logs) == (True, True, False)
    assert texts(project, "--worker", "doc") == [None, None]
    state = project.status().json["teamStatePath"]
    for path in (state, str(shutil.copy(state, project.root / "copy.json"))):
        probes = project.okstra("worker-liveness", "--team-state", path, "--worker", "doc").json
        assert [probe["workerId"] for probe in probes["probes"]] == cancelled
    assert "is a group of jobs" in project.okstra("worker", "start", "--worker", "doc").stderr
    assert "is a group of jobs" in project.okstra("send", "doc", "hello").stderr


def test_a_paused_group_is_told_how_to_go_on(project):
    project.dispatch([each("doc", ["a"], f"echo $$ >a.pid; {held('doc')}")], "--detach")
    project.process("a")
    project.okstra("pause")

    waited = project.okstra("wait", "--any", "--timeout", "0").stdout
    listed = project.okstra("ps").stdout
    project.okstra("cancel")

    assert "Next:   okstra resume adhoc/dispatch-001 --detach\n" in waited
    assert listed.endswith(f"Next:   okstra resume {project.root}:adhoc/dispatch-001\n")


def test_a_follow_up_cannot_continue_a_group(project):
    project.define_providers(echo="cat")
    earlier, own = (agent(name, "echo", forEach={"items": ["a"]}) for name in ("one.2", "own"))
    project.dispatch([earlier, agent("one", "echo")])
    jobs = [
        {"workerId": f"after-{name}", "continues": name, "prompt": "Go on"}
        for name in ("one.2", "own")
    ]

    refused = project.dispatch([own, *jobs], "--run", "dispatch-001")
    sent = project.okstra("send", "one", "Go on", "--json")

    for name in ("one.2", "own"):
        assert f'"{name}" is a group of jobs; name one, such as {name}-a-' in refused.stderr
    assert sent.json["workerId"] == "one.3"


def test_inputs_are_quoted_with_their_items_and_without_secrets(project):
    project.define_providers(echo="cat")
    group = each("doc", ["a", 'b"\n'], "echo about {item} $KEY", env={"KEY": "hunter2-secret"})

    project.dispatch([group, agent("merge", "echo", prompt="Merge", dependsOn="doc", inputs=True)])

    [prompt] = texts(project, "--worker", "merge")
    assert prompt.startswith("Merge\n\nYour input is 2 results")
    assert ' item="a">\nabout a [redacted]\n</result-' in prompt
    assert ' item="b\\"\\n">\nabout b"' in prompt


def test_long_inputs_are_files_for_as_long_as_the_attempt_lasts(project):
    project.define_providers(reader='d=$(grep "^/" | head -1); echo "$d"; cat "$d"/*.md | wc -l')
    merge = agent("merge", "reader", dependsOn="doc", inputs=True)

    project.dispatch([each("doc", [30_000, 40_000], "seq {item}"), merge])

    folder, lines = texts(project, "--worker", "merge")[0].split()
    assert lines == "70000"
    assert not Path(folder).is_relative_to(project.root)
    assert not Path(folder).exists()


def test_a_command_that_reads_its_inputs_does_not_go_to_a_cluster(project):
    reader = job("b", 'cat "$OKSTRA_INPUTS"', dependsOn="a", backend="ray")

    row = project.dispatch([job("a", "true"), reader]).rows["b"]

    assert (row["status"], row["degradedFrom"]) == ("completed", "ray")


def test_a_deleted_result_fails_the_job_that_needs_it(project):
    project.define_providers(echo="cat")
    first = project.dispatch([job("a", "echo x")])
    os.unlink(first.rows["a"]["resultPath"])

    merge = agent("merge", "echo", dependsOn="a", inputs=True)
    row = project.dispatch([merge], "--run", first.json["runId"]).rows["merge"]

    assert (row["status"], row["attempt"]) == ("error", 1)
    assert 'the result of "a" has been deleted' in row["message"]
    assert "has been deleted" in project.okstra("results", "--json").json["results"][0]["missing"]


def test_base_on_starts_from_another_jobs_branch(project):
    git(project, "init", "-q")
    git(project, "commit", "-q", "--allow-empty", "-m", "First")
    first = job("first", "mkdir new; echo one > new/a", worktree=True)
    second = each("second", ["b", "c"], "cp a {item}", baseOn="first", cwd="new")

    done = project.dispatch([second, first])
    refused = project.dispatch([job("plain", "true"), job("x", "true", baseOn="plain")])

    b, c, _ = done.rows.values()
    assert git(project, "ls-tree", "-r", "--name-only", b["branch"]).split() == ["new/a", "new/b"]
    assert git(project, "show", f"{c['branch']}:new/c") == "one\n"
    assert len(git(project, "branch", "--list", "okstra/*").split()) == 3
    assert '"plain" has no branch' in refused.stderr
    assert f"such as {b['workerId']}" in project.okstra("apply", "--worker", "second").stderr
    project.okstra("apply", "--worker", b["workerId"])
    assert (project.read("new/a"), project.read("new/b")) == ("one\n", "one\n")


def test_map_runs_in_the_current_folder(project):
    project.write(".okstra/config.json", "{}")
    project.write("src/a b.txt", "text")
    project.define_providers(echo="cat")
    here = project.root / "src"

    project.okstra("map", "--command", "cat {item}", "--glob", "*.txt", cwd=here)
    from_glob = texts(project)
    project.okstra("map", "--provider", "echo", "Say {item}", "-0", input="x\ny\0z\0")

    assert from_glob == ["text"]
    assert [text.strip() for text in texts(project)] == ["Say x\ny", "Say z"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--command", "true", "--glob", "a", "b"], "the shell has expanded the glob"),
        (["--provider", "claude", "Read {item}", "--glob", "a", "b"], "expanded the glob"),
        (["--provider", "claude", "--glob", "*", "Read", "{item}"], "quote PROMPT"),
    ],
)
def test_map_refuses_what_was_not_quoted(project, words, cause):
    project.write("a", ""), project.write("b", "")

    refused = project.okstra("map", *words)

    assert (refused.code, cause in refused.stderr) == (2, True)


@pytest.mark.parametrize("words", ["map --command true", "dispatch -"])
def test_closed_standard_input_is_empty(project, words):
    argv = ["sh", "-c", f'"$0" -m okstra {words} <&-', sys.executable]

    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)

    assert (done.returncode, done.stderr.startswith("okstra: standard input")) == (2, True)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_results_are_escaped_only_on_a_terminal(project, is_terminal):
    project.dispatch([job("a", r"printf 'x\033[2Jy'")])
    reader, writer = pty.openpty() if is_terminal else os.pipe()

    project.start("results", "--worker", "a", stdout=writer).communicate()

    assert os.read(reader, 100) == (rb"x\x1b[2Jy" if is_terminal else b"x\x1b[2Jy")
    os.close(reader)
    os.close(writer)


def test_a_lead_summarises_200_files_and_reads_under_5_kb(project):
    """The project is 200 files of Python's own library."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = [*sorted(library.glob("*.py")), *sorted(library.glob("[a-e]*/*.py"))][:200]
    for source in sources:
        shutil.copy(source, project.write(f"src/{source.relative_to(library)}", ""))
    project.define_providers(writer='wc -l "$OKSTRA_ITEM"', merger='grep -E "^ *[0-9]+ src/"')
    jobs = [
        agent("doc", "writer", prompt="Summarise {item}", forEach={"glob": "src/**/*.py"}),
        agent("merge", "merger", prompt="Merge these summaries", dependsOn=["doc"], inputs=True),
    ]
    project.write("jobs.json", json.dumps(jobs))

    started = project.okstra("dispatch", "jobs.json", "--detach", "--summary")
    ended = project.okstra("wait", "--summary")
    merged = project.okstra("results", "--worker", "merge")

    assert (ended.json["status"], ended.json["counts"]["completed"]) == ("completed", 201)
    named = [line.split()[1] for line in merged.stdout.splitlines()]
    assert named == sorted(f"src/{source.relative_to(library)}" for source in sources)
    read = started.stdout + started.stderr + ended.stdout + ended.stderr + merged.stderr
    assert len(read.encode()) < 5000
