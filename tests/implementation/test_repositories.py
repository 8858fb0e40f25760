"""Implementing in repositories as people really keep them: filtered, encrypted, moved or stuck."""

import shutil
import subprocess

import psutil
import pytest

from okstra.process.table import is_gone
from tests.planning.plans import stage
from tests.shop import CHECK, MEND, ending, receipt_of
from tests.support import wait_until

# git looks at the content only if a file's time has changed, or is too recent to trust.
TOUCH = "touch run.bat"


def commit_then_add_attribute(shop, attribute):
    """Leaves `run.bat` modified in the eyes of git, straight after any checkout."""
    (shop.project.root / "run.bat").write_bytes(b"@echo OFF\r\nrem $Id: old $\r\n")
    shop.commit()
    shop.git("config", "filter.lower.clean", "tr A-Z a-z")
    shop.project.write(".gitattributes", f"*.bat {attribute}\n")
    shop.git("add", ".gitattributes")
    shop.git("commit", "-qm", "Add attributes")
    (shop.project.root / "run.bat").unlink()
    shop.git("checkout", "run.bat")


def changed_on(shop, done):
    return shop.git("diff", "--name-only", "main", done.json["branch"]).split()


@pytest.mark.parametrize("attribute", ["text eol=crlf", "filter=lower", "ident"])
def test_a_file_that_is_dirty_after_checkout_is_nobodys_work(shop, attribute):
    commit_then_add_attribute(shop, attribute)

    done = shop.implement("--write", "calc.sh", implement=f"{MEND}; {TOUCH}")

    assert ending(done) == (0, "passed")
    assert changed_on(shop, done) == ["calc.sh"]
    assert shop.worktrees() == []
    assert "uncommitted" not in done.stderr


def test_a_real_edit_of_such_a_file_is_still_seen(shop):
    commit_then_add_attribute(shop, "text eol=crlf")

    done = shop.implement("--write", "calc.sh", implement=f"{MEND}; echo pause >> run.bat")

    assert ending(done) == (1, "failed")
    assert receipt_of(done)["stages"][0]["violations"] == [
        "run.bat: modified outside its write scope"
    ]


def test_stages_merge_around_such_a_file_and_into_it(shop):
    commit_then_add_attribute(shop, "text eol=crlf")
    files = {1: "s1.txt", 2: "s2.txt", 3: "run.bat"}
    plan = shop.approved(
        *(
            stage(
                n,
                f"Write {name}",
                after=[1, 2] if n == 3 else [],
                write=[name],
                checks=[f"grep -q mine {name}"],
            )
            for n, name in files.items()
        )
    )
    work = (
        "name=${OKSTRA_WORKER_ID%%-*}.txt; [ $name = s3.txt ] && name=run.bat; echo mine >> $name"
    )
    shop.agent("ed", implement=f"{TOUCH}; {work}")

    done = shop.start("--approved-plan", plan)

    assert ending(done) == (0, "passed")
    assert changed_on(shop, done) == sorted(files.values())
    assert shop.worktrees() == []


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="git-crypt is not installed")
def test_an_unlocked_git_crypt_repository(shop, project):
    subprocess.run(["git-crypt", "init"], cwd=project.root, env=project.env, check=True)
    project.write(".gitattributes", "*.conf filter=git-crypt diff=git-crypt\n")
    project.write("a.conf", "open sesame\n")
    project.write("b.conf", "one\n")
    shop.commit()

    done = shop.implement(
        "--check", "grep -q sesame a.conf", implement=f"{MEND}; echo two >> b.conf"
    )

    assert ending(done) == (0, "passed")
    assert changed_on(shop, done) == ["b.conf", "calc.sh"]
    blob = f"{done.json['branch']}:b.conf"
    assert shop.git("cat-file", "--filters", blob).split() == ["one", "two"]
    assert int(shop.git("cat-file", "-s", blob)) > len("one\ntwo\n")  # It is stored encrypted.
    assert (project.root / ".git/git-crypt/keys/default").exists()
    assert shop.worktrees() == []


def move_to_another_disk(old, new):
    shutil.copytree(old, new, symlinks=True)
    shutil.rmtree(old)


@pytest.mark.parametrize(
    ("duty", "move"),
    [("implement", shutil.move), ("check", shutil.move), ("implement", move_to_another_disk)],
)
@pytest.mark.real_processes
def test_a_killed_implementation_resumes_after_the_project_has_moved(shop, project, duty, move):
    wait = "touch ~/held; until [ -e ~/go ]; do sleep 0.05; done"
    hold = f'if [ "$OKSTRA_DUTY" = {duty} -a -e new.txt ]; then {wait}; fi'
    shop.agent("ed", implement=f"{MEND}; echo x > new.txt; {hold}; git status || exit 1")
    run = shop.start("Add.", "--check", f"{hold}; {CHECK}", "--detach").json
    wait_until((project.home / "held").exists)
    psutil.Process(run["supervisorPid"]).kill()
    assert project.okstra("wait", "--json").json["status"] == "interrupted"
    move(project.root, moved := project.root.with_name("moved here"))
    project.root = moved
    shop.release()

    resumed = project.okstra("resume", "--json")

    assert ending(resumed) == (0, "passed")
    assert changed_on(shop, resumed) == ["calc.sh", "new.txt"]
    assert shop.worktrees() == []
    shop.assert_valid()


def test_a_plan_goes_on_with_its_branch_after_the_project_has_moved(shop, project):
    parts = (
        stage(n, f"Write {n}", after=range(1, n), write=[f"s{n}"], checks=[f"grep -qx x s{n}"])
        for n in (1, 2)
    )
    plan = shop.approved(*parts).relative_to(project.root)
    shop.agent("ed", implement="echo x > ${OKSTRA_WORKER_ID%%-*}")
    first = shop.start("--approved-plan", plan, "--stage", "1")
    project.root = project.root.rename(project.root.with_name("moved here"))

    second = shop.start("--approved-plan", plan)

    assert (ending(second), second.json["branch"]) == ((0, "passed"), first.json["branch"])
    assert shop.calls.count("s1-implement") == 1


@pytest.mark.parametrize("command", ["read-tree", "commit-tree", "merge"])
@pytest.mark.real_processes
def test_a_git_that_hangs_stops_the_run_without_a_verdict(shop, project, command):
    sleep = "[ -e ~/go ] || { echo $$ > ~/git.pid; exec sleep 300; }"
    hang = f'case " $* " in *" {command} "*) {sleep}; esac'
    project.install("git", f'{hang}; exec {shutil.which("git")} "$@"')
    project.env["OKSTRA_GIT_TIMEOUT"] = "4"

    stopped = shop.implement(implement=MEND)

    assert (stopped.code, stopped.json["status"]) == (1, "interrupted")
    assert f"git {command} timed out after 4 s" in stopped.stderr
    assert is_gone(int((project.home / "git.pid").read_text()))
    shop.release()
    del project.env["OKSTRA_GIT_TIMEOUT"]
    resumed = project.okstra("resume", "--json")
    assert ending(resumed) == (0, "passed")
    assert changed_on(shop, resumed) == ["calc.sh"]
