import json
import os
import shutil
import subprocess
import sys

import pytest

from okstra.hosts.commit_review import failures_to_start
from tests.review.test_review import RISKY
from tests.support import wait_until

SAYS_SO = 'echo "$(basename "$0") $(cat "$(dirname "$0")/beside")" >> "$HOME/ran"\n'
IN_PYTHON = """\
import os, pathlib, sys
me = pathlib.Path(sys.argv[0])
print(me.name, (me.parent / "beside").read_text(), file=open(os.path.expanduser("~/ran"), "a"))
"""


class Repo:
    """A repository whose user commits with git's hooks on."""

    def __init__(self, project, panel):
        self.project, self.hooks = project, project.root / ".git/hooks"
        panel.commit()
        self.hooks.mkdir(exist_ok=True)
        (self.hooks / "beside").write_text("here")

    def git(self, *arguments, cwd=None, **variables):
        who = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
        place = {"cwd": cwd or self.project.root, "env": self.project.env | variables}
        return subprocess.run(
            ["git", *who, *arguments], capture_output=True, text=True, check=True, **place
        )

    def commit(self, name, cwd=None, **variables):
        ((cwd or self.project.root) / name).write_text(RISKY)
        self.git("add", name, cwd=cwd)
        # With a path, git gives its hooks an index of its own.
        self.said = self.git("commit", "-qm", name, name, cwd=cwd, **variables).stderr
        return self.git("rev-parse", "HEAD", cwd=cwd).stdout.strip()

    def init(self, *flags):
        return self.project.okstra("init", "--post-commit", "--json", *flags)

    def replace_python(self, code):
        """Have the launcher start a script in the place of okstra."""
        launcher = self.project.root / ".git/okstra/post-commit"
        stand_in = self.project.home / "python"
        if code:
            executable(stand_in, f"#!/bin/sh\n{code}\n")
        launcher.write_text(launcher.read_text().replace(sys.executable, str(stand_in)))

    def record_starts(self):
        self.replace_python('echo "$4" >> "$HOME/started"')

    def wait_for_starts(self, *commits):
        started = self.project.home / "started"
        wait_until(lambda: started.exists() and commits[-1] in started.read_text())
        assert sorted(started.read_text().split()) == sorted(commits)

    def files(self):
        paths = (
            p
            for p in self.project.root.glob(".git/**/*")
            if "hooks" in str(p.relative_to(self.project.root)) or "okstra" in p.name
        )
        return {
            path: (
                path.lstat().st_mode,
                path.is_symlink() and path.readlink(),
                path.is_file() and path.read_bytes(),
            )
            for path in paths
        }


def executable(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@pytest.fixture
def repo(project, panel):
    return Repo(project, panel)


@pytest.mark.real_processes
def test_each_of_two_quick_commits_gets_its_own_review(repo, project):
    (project.home / ".okstra/config.json").write_text(json.dumps({"workers": ["bandit"]}))
    project.write("json.py", "raise SystemExit('the project must not shadow a module')\n")
    assert repo.init().code == 0

    repo.git("commit", "-q", "--allow-empty", "-m", "Nothing")
    commits = {repo.commit(name): [name] for name in ("one.py", "two.py")}

    def reports():
        # `**` would enter a checkout, and fail if that is being removed.
        return list(project.root.glob(".okstra/tasks/review/runs/*/reports/*.data.json"))

    wait_until(lambda: len(reports()) == 2)
    metas = [json.loads(path.read_text())["meta"] for path in reports()]
    assert {meta["headCommit"]: meta["changedFiles"] for meta in metas} == commits
    assert [project.okstra("wait", meta["runId"]).code for meta in metas] == [0, 0]
    assert failures_to_start(project.root) == []


@pytest.mark.parametrize(
    ("text", "mode", "is_link"),
    [
        pytest.param(None, 0, False, id="none"),
        pytest.param(f"#!/bin/sh -eu\n{SAYS_SO}exit 0", 0o555, False, id="ends-in-exit"),
        pytest.param(f"#!/usr/bin/env bash\n{SAYS_SO}exec true\n", 0o700, False, id="ends-in-exec"),
        pytest.param(SAYS_SO, 0o755, False, id="no-shebang"),
        pytest.param(f"#!{sys.executable}\n{IN_PYTHON}", 0o755, False, id="python"),
        pytest.param(
            f"#!/bin/sh\n'''exec' {sys.executable} \"$0\" \"$@\"\n' '''\n{IN_PYTHON}",
            *(0o755, False),
            id="python-through-sh",
        ),
        pytest.param(f"#!/bin/sh\n{SAYS_SO}", 0o755, True, id="symlink"),
        pytest.param(f"#!/bin/sh\n{SAYS_SO}", 0o644, False, id="switched-off"),
    ],
)
def test_the_users_hook_goes_on_as_it_was_and_comes_back(repo, project, text, mode, is_link):
    if text:
        executable(repo.hooks / ("dispatch" if is_link else "post-commit"), text, mode)
    if is_link:
        (repo.hooks / "post-commit").symlink_to("dispatch")
    before = repo.files()

    assert repo.init().json["changes"][0]["action"] == "added"
    installed = repo.files()
    assert (repo.init().json["changes"][0]["action"], repo.files()) == ("unchanged", installed)
    repo.record_starts()
    repo.wait_for_starts(repo.commit("one.py"))

    ran = project.home / "ran"
    assert (ran.read_text() if ran.exists() else "") == (
        "post-commit here\n" if mode & 0o100 else ""
    )
    assert repo.said == ""
    assert (repo.init("--remove").code, repo.files()) == (0, before)


def test_an_edit_made_since_survives_a_plain_remove(repo, project):
    hook = repo.hooks / "post-commit"
    executable(hook, "#!/bin/sh\necho one\n")
    repo.init()
    hook.write_text(hook.read_text() + "echo two\n")

    assert project.okstra("init", "--remove").code == 0

    assert hook.read_text() == "#!/bin/sh\necho one\necho two\n"


def test_rebases_and_workers_are_skipped_and_a_linked_worktree_is_not(repo, project):
    linked = project.home / "linked"
    repo.git("worktree", "add", "-qb", "topic", linked)
    repo.init()
    repo.record_starts()

    repo.commit("by-a-worker.py", OKSTRA_WORKER_ID="s1-implement")
    first = repo.commit("one.py", cwd=linked)
    repo.git("rebase", "main", cwd=linked)

    repo.wait_for_starts(first, repo.commit("two.py"))


def test_a_commit_does_not_wait_for_its_review(repo, project):
    repo.init()
    repo.replace_python(
        'until [ -e "$HOME/go" ]; do sleep 0.05; done; echo "$4" >> "$HOME/started"'
    )

    commit = repo.commit("one.py")  # It reads git's output to its end.

    (project.home / "go").touch()
    repo.wait_for_starts(commit)


@pytest.mark.parametrize("cause", ["not found", "nobody"])
def test_a_failure_to_start_is_told_by_show_and_at_the_next_commit(repo, project, cause):
    (project.home / ".okstra/config.json").write_text(json.dumps({"workers": ["nobody"]}))
    repo.init()
    if cause == "not found":
        repo.replace_python(None)

    repo.commit("one.py")

    wait_until(lambda: failures_to_start(project.root))
    assert "the review of a commit did not start" in project.okstra("show").stderr
    repo.record_starts()
    repo.commit("two.py")
    assert "did not start" in repo.said
    assert cause in repo.said.replace("No such file", "not found")


def test_with_husky_the_line_goes_where_husky_does_not_overwrite_it(repo, project):
    husky = project.root / ".husky"
    executable(husky / "_/post-commit", '#!/usr/bin/env sh\n. "$(dirname "$0")/h"')
    executable(husky / "_/h", 'sh -e "$(dirname "$(dirname "$0")")/$(basename "$0")"', 0o644)
    executable(husky / "post-commit", "echo mine > ~/ran\n", 0o644)
    repo.git("config", "core.hooksPath", ".husky/_")

    assert repo.init().json["changes"][0]["path"] == str(husky / "post-commit")
    repo.record_starts()
    repo.wait_for_starts(repo.commit("one.py"))

    assert (project.home / "ran").read_text() == "mine\n"
    repo.init("--remove")
    assert (husky / "post-commit").read_text() == "echo mine > ~/ran\n"


def test_a_hook_that_runs_itself_again_starts_one_review(repo, project):
    again = '[ -n "$AGAIN" ] || { AGAIN=1 sh -e "$0"; exit; }\n'
    executable(repo.hooks / "post-commit", f"#!/bin/sh\n{again}")
    repo.init()
    repo.record_starts()

    repo.wait_for_starts(repo.commit("one.py"), repo.commit("two.py"))


@pytest.mark.parametrize("is_okstra_first", [True, False])
def test_the_hook_of_the_pre_commit_framework_is_left_as_it_is(repo, project, is_okstra_first):
    hook, legacy = repo.hooks / "post-commit", repo.hooks / "post-commit.legacy"
    theirs = '#!/bin/sh\n# File generated by pre-commit\n[ ! -x "$0.legacy" ] || "$0.legacy"\n'
    if is_okstra_first:
        repo.init()
        hook.rename(legacy)
    executable(hook, theirs)

    assert (repo.init().code, hook.read_text()) == (0, theirs)
    repo.record_starts()
    repo.wait_for_starts(repo.commit("one.py"))

    repo.init("--remove")
    assert (hook.read_text(), legacy.exists()) == (theirs, False)


def test_show_says_when_the_hook_is_no_longer_run(repo, project):
    repo.init()
    assert "no longer reviewed" not in project.okstra("show").stderr

    repo.git("config", "core.hooksPath", "hooks")

    assert "no longer reviewed" in project.okstra("show").stderr


def test_a_shared_folder_is_left_alone_and_the_line_that_is_offered_works(repo, project):
    shared = project.home / "hooks"
    shared.mkdir()
    repo.git("config", "core.hooksPath", shared)

    refused = repo.init()

    assert (refused.code, os.listdir(shared)) == (1, [])
    assert "others may share it" in refused.stderr
    executable(shared / "post-commit", f"#!/bin/sh\n{refused.stderr.splitlines()[-1]}\n")
    assert repo.init().code == 0
    repo.record_starts()
    repo.wait_for_starts(repo.commit("one.py"))


def test_it_needs_one_repository(repo, project):
    assert repo.init("--global").code == 2
    shutil.rmtree(project.root / ".git")
    assert "not in a git repository" in repo.init().stderr
