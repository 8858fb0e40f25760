"""The audit of a worktree, with real git, and a shell script as the worker."""

import os
import shlex
import subprocess
from itertools import count

import pytest

from okstra.contracts.isolation import Isolation, OutOfPlanEdit
from okstra.git import write_audit

FILES = """
mkdir src docs; echo one > src/a.py; echo two > src/b.py; echo doc > docs/guide.md
printf 'build/\\ndeps/\\n*.log\\n' > .gitignore; touch -t 202001010000 src/* docs/*
"""
SHARED = "git for-each-ref | grep -v okstra/; git stash list; git status -s; cat .git/config"


class Bench:
    def __init__(self, project):
        self.root, self.outside = project.root / "it's [a] *repo*", project.home / "outside"
        self.root.mkdir()
        self.folder, self._kept = project.home / "it's [1] tree", project.home / "kept"
        self.outside.mkdir()
        self._env = project.env | {"USER_CHECKOUT": str(self.root), "OUTSIDE": str(self.outside)}
        self._jobs = count()
        self.user("git config --global user.name U; git config --global user.email u@example.com")
        self.user(f"git init -q -b main; {FILES} git add .; git commit -qm first; git branch old")
        self.base = self.user("git rev-parse HEAD")

    def user(self, script):
        return self._shell(script, self.root, check=True)

    def inside(self, script):
        return self._shell(script, self.folder, check=True)

    def add_to_base(self, script):
        self.base = self.user(f"{script}; git add -A; git commit -qm more; git rev-parse HEAD")

    def run(
        self, script, *, declared=(), will_retry=False, set_up="", meanwhile="", job="", **keys
    ):
        keys = {"branch": "okstra/t", "writes": ["src"], "changes": "commit", **keys}
        isolation = Isolation(folder=str(self.folder), base=self.base, **keys)
        job, is_agent = job or f"job-{next(self._jobs)}", isolation.changes != "discard"
        session = write_audit.enter(self.root, isolation, job, self._kept, was_interrupted=False)
        if session.needs_set_up:
            self.inside(set_up)
        session.begin(is_agent=is_agent)
        env = self._env | session.variables(self._env, is_agent=is_agent)
        self.said = self._shell(script, self.folder, env=env)
        self.user(meanwhile)
        edits = [OutOfPlanEdit(path=path, reason="needed") for path in declared]
        audit = session.audit(edits, will_retry=will_retry)
        if audit.violations or not will_retry:
            assert self.inside("git rev-parse HEAD; git status -suno") == audit.commit
            self.committed = self.user(f"git diff --name-only --no-renames main {audit.commit}")
        return audit

    @property
    def patch(self):
        return self._kept.with_suffix(".patch").read_text()

    def _shell(self, script, cwd, *, env=None, check=False):
        argv, env = ["sh", "-ec" if check else "-c", script], env or self._env
        done = subprocess.run(argv, cwd=cwd, env=env, stdout=subprocess.PIPE, check=check)
        return os.fsdecode(done.stdout).strip()


@pytest.fixture
def bench(project, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Bench(project)


def named(audit):
    return [violation.partition(": ")[0] for violation in audit.violations]


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("echo x >> docs/guide.md", "docs/guide.md"),
        ("rm -r docs", "docs/guide.md"),
        ("chmod +x docs/guide.md", "docs/guide.md"),
        ("git mv docs/guide.md moved.md", "docs/guide.md moved.md"),
        ("mkdir -p new/deep; touch new/deep/f", "new/deep/f"),
        ("rm -r docs; touch docs", "docs docs/guide.md"),
        ("rm -r docs; ln -s src docs", "docs docs/guide.md"),
        (
            "rm docs/guide.md; mkdir docs/guide.md; touch docs/guide.md/f",
            "docs/guide.md docs/guide.md/f",
        ),
        ("git update-index --assume-unchanged docs/*; echo x > docs/guide.md", "docs/guide.md"),
        ("git update-index --skip-worktree docs/*; echo x > docs/guide.md", "docs/guide.md"),
        ("echo DOC > docs/guide.md; touch -t 202001010000 docs/*", "docs/guide.md"),
        ("git config core.fileMode false; chmod +x docs/guide.md", "docs/guide.md"),
        ("echo '*' > docs/.gitignore; touch docs/f", "docs/.gitignore docs/f"),
        ('echo f >> "$USER_CHECKOUT/.git/info/exclude"; touch f a.log', "f"),
        ("echo f > $OUTSIDE/x; git config core.excludesFile $OUTSIDE/x; touch f", "f"),
    ],
)
@pytest.mark.parametrize("changes", ["commit", "refuse"])
def test_a_write_out_of_bounds_is_named_and_kept(bench, script, paths, changes):
    audit = bench.run(script, changes=changes)

    assert named(audit) == audit.changed == paths.split()
    if changes == "commit":
        assert bench.committed.split() == paths.split()
    else:
        assert audit.commit == bench.base
        assert all(f" b/{path}" in bench.patch for path in paths.split())
        assert bench.inside("git status -s --ignored") == ""


def test_a_same_size_edit_of_the_last_job_s_file_is_seen(bench):
    bench.base = bench.run("echo aaa > src/a.py; touch -t 202001010000 src/a.py").commit

    edit = "cp -p src/a.py t; echo bbb > src/a.py; touch -r t src/a.py; rm t"

    assert named(bench.run(edit, changes="refuse")) == ["src/a.py"]


def test_writes_in_scope_are_committed_without_hooks_or_signing(bench):
    bench.user(
        "git config commit.gpgSign true; git config --global --unset user.email; "
        "printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    )

    audit = bench.run("echo x > src/a.py; rm src/b.py; touch 'src/[n] *'", message="Fix it")

    assert (audit.violations, audit.changed) == ([], ["src/[n] *", "src/a.py", "src/b.py"])
    assert bench.user("git log -1 --format='%s %P' okstra/t") == f"Fix it {bench.base}"


def test_an_empty_file_that_a_sandbox_leaves_in_git_is_no_change(bench):
    file = '"$USER_CHECKOUT/.git/config.worktree"'

    assert bench.run(f"touch {file}").unattributed == []
    assert bench.run(f"echo '[core]' > {file}").unattributed == [".git/config.worktree: changed"]
    assert bench.run(f": > {file}").unattributed == [".git/config.worktree: changed"]


def test_locks_left_by_a_killed_worker_stop_nothing(bench):
    lock = 'touch "$(git rev-parse --git-path {}.lock)"'.format
    bench.run(lock("index"), job="same", will_retry=True)

    script = f"echo x > src/a.py; git add src && echo added; {lock('refs/heads/okstra/t')}"
    bench.run(script, job="same")

    assert (bench.said, bench.committed) == ("added", "src/a.py")


def test_a_name_that_is_not_text_can_be_journaled(bench):
    audit = bench.run(r"""touch "$(printf 'x\377\ny')" """)
    if not audit.changed:
        pytest.skip("this file system takes only UTF-8")

    assert r"x\\xff\ny" in audit.model_dump_json()


@pytest.mark.parametrize("changes", ["commit", "refuse", "discard"])
def test_caches_are_nobody_s_work(bench, changes):
    bench.add_to_base("touch docs/old.pyc")
    script = (
        "mkdir docs/__pycache__ .pytest_cache; touch docs/__pycache__/m.pyc .pytest_cache/v; "
        "echo '*' > .pytest_cache/.gitignore; echo x > docs/old.pyc"
    )

    audit = bench.run(script, changes=changes)

    assert (audit.violations, audit.changed, audit.commit) == ([], [], bench.base)
    assert bench.inside("git status -s --ignored") == ""


def test_a_check_s_changes_are_undone_but_its_build_output_stays(bench):
    script = "echo x > src/a.py; touch report.xml; mkdir build; touch build/o; git init -q tmp"

    audit = bench.run(script, changes="discard", branch=None)

    assert (audit.violations, audit.changed) == ([], ["report.xml", "src/a.py", "tmp"])
    assert bench.inside("git status -s --ignored") == "!! build/"


def test_an_agent_s_ignored_files_never_reach_a_check(bench):
    set_up = "mkdir deps; echo real > deps/lib; touch generated; echo x > src/b.py"
    bench.run("mkdir build; touch build/o", set_up=set_up, changes="discard")

    audit = bench.run("touch a.log build/planted; echo fake > deps/lib")
    check = bench.run("cat deps/lib src/b.py; ls . build", set_up=set_up, changes="discard")

    assert (audit.violations, audit.changed) == ([], [])
    assert "a.log" in audit.notes[0]
    assert "build" in check.notes[0]
    assert bench.said.split()[:2] == ["real", "two"]
    assert {"a.log", "planted"}.isdisjoint(bench.said.split())


def test_set_up_is_not_repeated_for_an_agent_that_leaves_its_files_alone(bench):
    set_up = "mkdir -p deps; touch deps/lib generated; echo x >> $OUTSIDE/count"

    for changes in ("commit", "discard", "refuse", "discard"):
        audit = bench.run(
            "mkdir -p deps/.cache; touch deps/.cache/c", set_up=set_up, changes=changes
        )
        assert (audit.changed, audit.notes) == ([], [])

    assert bench.user("cat $OUTSIDE/count") == "x"


def test_what_a_new_rule_ignores_in_scope_is_listed_but_not_committed(bench):
    audit = bench.run("echo out/ > src/.gitignore; mkdir src/out; touch src/out/f")

    assert (audit.violations, audit.changed) == ([], ["src/.gitignore", "src/out/f"])
    assert (bench.committed, bench.inside("ls src")) == ("src/.gitignore", "a.py\nb.py")


def test_what_an_abandoned_job_left_is_not_the_next_one_s(bench):
    bench.run("echo half > src/a.py; touch src/new", will_retry=True)

    audit = bench.run("true", changes="refuse")

    assert audit.violations == []
    assert "kept.leftovers.patch" in audit.notes[0]


@pytest.mark.parametrize(
    ("declared", "may_declare", "accepted"),
    [("./docs/guide.md", True, True), ("docs/", True, True), ("docs", False, False)]
    + [(blank_cheque, True, False) for blank_cheque in (".", "**", "doc")],
)
def test_a_declared_edit_is_no_violation(bench, declared, may_declare, accepted):
    audit = bench.run(
        "echo x > docs/guide.md", declared=[declared, "not-made"], may_declare=may_declare
    )

    edits = [edit.path for edit in audit.out_of_plan_edits]
    assert (edits, named(audit)) == (
        (["docs/guide.md"], []) if accepted else ([], ["docs/guide.md"])
    )


def test_an_edit_may_be_declared_by_a_later_attempt(bench):
    keys = {"job": "same", "may_declare": True}

    first = bench.run("touch extra", will_retry=True, **keys)
    second = bench.run("true", **keys)

    assert (first.violations, first.commit, named(second)) == ([], bench.base, ["extra"])


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("mkdir .okstra; touch .okstra/project.json", ".okstra/project.json"),
        ("ln -s $OUTSIDE src/link", "src/link"),
        ("ln -s ../.. src/link", "src/link"),
        ("ln -s ../.git src/link", "src/link"),
        ("echo 'gitdir: /nowhere' > .git", ".git"),
        ("rm .git; git init -q", ".git"),
        ("git init -q src/lib; touch src/lib/f", "src/lib/.git"),
    ],
)
def test_some_writes_can_be_neither_in_scope_nor_declared(bench, script, path):
    audit = bench.run(script, writes=["."], may_declare=True, declared=[path])

    assert named(audit) == [path]


def test_the_files_of_a_nested_repository_are_kept(bench):
    bench.run("git init -q src/lib; cd src/lib; touch f; git init -q in; touch in/g")

    assert bench.committed.split() == ["src/lib/f", "src/lib/in/g"]


@pytest.mark.parametrize(
    ("script", "links"),
    [
        ("cat src/file; ln -s a.py src/inner", []),
        ("echo x > src/file", ["src/file", "src/folder"]),
        ("touch src/folder/new", ["src/folder"]),
        ("echo x > src/dangling", ["src/dangling", "src/folder"]),
    ],
)
def test_a_write_through_a_tracked_symlink_is_seen(bench, script, links):
    bench.add_to_base(
        "touch $OUTSIDE/f; ln -s $OUTSIDE/f src/file; ln -s $OUTSIDE src/folder; "
        "ln -s $OUTSIDE/none src/dangling"
    )

    assert named(bench.run(script)) == links


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mkdir lib/__pycache__; touch lib/__pycache__/m.pyc", []),
        ("echo x > lib/f", ["lib"]),
        ("touch lib/new", ["lib"]),
        ("git -C lib commit -q --allow-empty -m x", ["lib"]),
        ("rm -rf lib; mkdir lib; touch lib/f", ["lib"]),
    ],
)
def test_a_submodule_must_stay_as_it_is(bench, script, expected):
    bench.add_to_base(
        "git config --global protocol.file.allow always; "
        "(cd $OUTSIDE; git init -q; echo 1 > f; git add f; git commit -qm f); "
        "git submodule -q add $OUTSIDE lib"
    )

    audit = bench.run(script, writes=["."], set_up="git submodule -q update --init")

    assert named(audit) == expected
    assert bench.run("true", changes="refuse").violations == []


@pytest.mark.parametrize(
    ("script", "ref"),
    [
        ("git branch mine", "refs/heads/mine"),
        ("git checkout -b mine", "refs/heads/mine"),
        ("git branch -D old", "refs/heads/old"),
        ("git branch -m old new", "refs/heads/old"),
        ("git update-ref -d refs/heads/old $(git rev-parse old)", "refs/heads/old"),
        ("git tag v1", "refs/tags/v1"),
        ("echo x > src/a.py; git stash", "refs/stash"),
        ("git update-ref refs/heads/main $(git commit-tree -m x HEAD^{tree})", "refs/heads/main"),
        ('git -C "$USER_CHECKOUT" commit --allow-empty -m x', "refs/heads/main"),
    ],
)
@pytest.mark.parametrize("packing", ["", "git pack-refs --all"])
def test_a_try_at_the_user_s_refs_is_refused_and_a_violation(bench, script, ref, packing):
    before = bench.user(f"{packing}\n{SHARED}")

    audit = bench.run(script, changes="discard")

    assert ref in named(audit)
    assert bench.user(SHARED) == before


def test_a_ref_moved_past_the_hook_still_bears_the_job_s_mark(bench):
    audit = bench.run(
        "git -c core.hooksPath=/dev/null tag v1; env -u GIT_CONFIG_PARAMETERS git branch b"
    )

    assert named(audit) == ["refs/heads/b", "refs/tags/v1"]


@pytest.mark.parametrize(
    ("deed", "ref"),
    [
        ("git update-ref refs/heads/main $(git commit-tree -m x HEAD^{tree})", "refs/heads/main"),
        ("git update-ref -m 'commit: x' refs/heads/main HEAD~", "refs/heads/main"),
        ("git branch -f old HEAD", "refs/heads/old"),
        ("git branch mine", "refs/heads/mine"),
        ("git switch -qc mine; git switch -q okstra/t", "refs/heads/mine"),
        ("git update-ref refs/remotes/origin/main HEAD", "refs/remotes/origin/main"),
        ("git update-ref refs/heads/okstra/sibling HEAD", "refs/heads/okstra/sibling"),
        ("echo x > src/a.py; git stash -q", "refs/stash"),
    ],
)
@pytest.mark.parametrize("meanwhile", ["", "git commit -q --allow-empty -m mine"])
def test_a_ref_moved_by_a_git_with_no_environment_is_reported(bench, deed, ref, meanwhile):
    bench.add_to_base("touch more")

    audit = bench.run(f'env -i HOME="$HOME" sh -c {shlex.quote(deed)}', meanwhile=meanwhile)

    assert audit.violations == []
    assert [change.partition(": ")[0] for change in audit.unattributed] == [ref]


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("git commit -qam mine", ["refs/heads/okstra/t"]),
        ("git checkout -q --detach; git commit -qam mine", ["HEAD"]),
        ("git checkout -q old", ["HEAD"]),
        ("git checkout -q --orphan none", ["HEAD"]),
        ("git commit -qa --amend -m mine", ["refs/heads/okstra/t"]),
    ],
)
def test_moving_its_own_head_is_a_violation_and_the_work_is_kept(bench, script, names):
    audit = bench.run(f"echo x > src/a.py; {script}; touch src/more")

    assert named(audit) == names
    assert bench.committed.split() == ["src/a.py", "src/more"]
    assert bench.user("git merge-base main okstra/t; git rev-parse old").split() == [bench.base] * 2
    assert ("mine" in bench.user("git log okstra/t")) == ("mine" in script)


@pytest.mark.parametrize(
    "script",
    [
        "git status; git diff; git add -A; git reset -q; git checkout -q -- .; git reset -q --hard",
        "git branch -f old main",
        "git gc -q",
        "cd $OUTSIDE; git init -q; git commit -q --allow-empty -m x; git branch b; git tag t",
    ],
)
def test_harmless_uses_of_git_work(bench, script):
    audit = bench.run(f"set -e; {script}; echo worked")

    assert (audit.violations, audit.unattributed) == ([], [])
    assert bench.said.endswith("worked")


def test_the_user_s_own_config_variables_are_kept(bench):
    bench._env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    bench._env["GIT_CONFIG_PARAMETERS"] = "'a.d=e'"

    audit = bench.run("git config a.b; git config a.d; git tag t")

    assert (bench.said, named(audit)) == ("c\ne", ["refs/tags/t"])


def test_a_damaged_ledger_does_not_pass_an_agents_ignored_files_off_as_set_up(bench):
    bench.add_to_base("echo '*.local' >> .gitignore")
    bench.run("echo x > rigged.local", will_retry=True)
    [ledger] = bench.root.glob(".git/worktrees/*/okstra/ledger.json")
    ledger.write_text("")

    bench.run("ls", changes="discard")

    assert "rigged.local" not in bench.said


def test_the_user_may_go_on_working(bench):
    work = (
        "git commit -q --allow-empty -m x; git checkout -qb topic; "
        "echo x > src/a.py; git stash -q; "
        "git init -q --bare $OUTSIDE; git push -qu $OUTSIDE topic; "
        "git fetch -q $OUTSIDE topic:refs/remotes/origin/topic; "
        "git branch okstra/sibling; git branch okstra-flat; git gc -q"
    )

    audit = bench.run("true", meanwhile=work)

    assert (audit.violations, audit.unattributed) == ([], [])


@pytest.mark.parametrize(
    "work",
    [
        "git commit -q --allow-empty --amend -m x",
        "git reset -q --hard old",
        "git switch -q old; git merge -q main",
        "git switch -q old; touch f; git add f; git commit -qm f; git rebase -q main",
        "cd $OUTSIDE/theirs; git commit -q --allow-empty -m x",
        "git worktree add -qb more $OUTSIDE/more",
        "git worktree add -qb more $OUTSIDE/more; cd $OUTSIDE/more; git switch -q old",
    ],
)
def test_a_branch_that_moves_in_a_checkout_of_the_user_s_is_their_doing(bench, work):
    bench.add_to_base("touch more")
    bench.user("git worktree add -qb theirs $OUTSIDE/theirs")

    audit = bench.run("true", meanwhile=work)

    assert (audit.violations, audit.unattributed) == ([], [])


def test_a_reset_of_a_branch_that_the_user_has_checked_out_is_reported(bench):
    bench.user("git worktree add -qb theirs $OUTSIDE/theirs")
    bench.user("cd $OUTSIDE/theirs; git commit -q --allow-empty -m x")
    reset = "git update-ref -m 'branch: Reset to HEAD' refs/heads/theirs HEAD"  # As checkout -B.

    audit = bench.run(f'env -i PATH="$PATH" {reset}')

    assert [change.partition(",")[0] for change in audit.unattributed] == [
        "refs/heads/theirs: moved"
    ]


@pytest.mark.parametrize(
    ("deed", "report"),
    [
        ("git branch -qD old", "refs/heads/old: deleted, was "),
        ("git branch -qD okstra-mine", "refs/heads/okstra-mine: deleted, was "),
        ("git tag v1", "refs/tags/v1: created"),
        ("git stash drop -q", "refs/stash: "),
        ("git config alias.x secret", ".git/config: alias.x changed"),
        ("git config remote.a.pushurl b", ".git/config: remote.a.pushurl changed"),
        ("touch .git/hooks/pre-push", ".git/hooks/pre-push: changed"),
        ("echo x >> .git/info/exclude", ".git/info/exclude: changed"),
    ],
)
def test_what_cannot_be_attributed_is_reported(bench, deed, report):
    bench.user("echo x > src/a.py; git stash -q; git branch okstra-mine")

    audit = bench.run("true", meanwhile=deed)

    assert audit.violations == []
    assert [change[: len(report)] for change in audit.unattributed] == [report]
