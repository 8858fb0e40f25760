import shutil
from pathlib import Path

import pytest

from tests.panel import finding, report_of
from tests.support import wait_until

RISKY = "\n\ndef risky(text):\n    return eval(text)\n"


def review(project, *flags):
    return project.okstra("review", "--workers", "ruff,bandit", "--json", *flags)


def places(done):
    return sorted((f["citations"][0]["path"], f["rule"]) for f in report_of(done)["findings"])


def repository_files(project):
    return {
        path: path.read_bytes() for path in (project.root / ".git").rglob("*") if path.is_file()
    }


def test_each_scope_has_its_own_change_and_the_repository_is_untouched(project, panel):
    panel.commit()
    panel.git("switch", "-qc", "topic")
    project.write("committed.py", RISKY)
    panel.git("add", "-A")
    panel.git("commit", "-qm", "More")
    project.write('staged "é".py', RISKY)
    panel.git("add", "-A")
    project.write("untracked.py", RISKY)
    project.write("shop/checkout.py", project.read("shop/checkout.py") + "\n" * 6 + RISKY)
    before = repository_files(project)

    def reviewed(*flags):
        found = places(review(project, *flags))
        assert {rule for _, rule in found} == {"bandit/B307"}
        return [path for path, _ in found]

    assert reviewed("--staged") == ['staged "é".py']
    assert reviewed() == ["shop/checkout.py", 'staged "é".py', "untracked.py"]
    assert reviewed("--base", "main") == [
        "committed.py",
        "shop/checkout.py",
        'staged "é".py',
        "untracked.py",
    ]
    assert repository_files(project) == before
    assert project.okstra("validate-run").code == 0


@pytest.mark.real_processes
def test_the_user_can_go_on_editing(project, panel):
    panel.commit()
    project.write("new.py", RISKY)
    panel.seat("ann", finding("eval of user text", "new.py", 4, "eval(text)"), hold="analysis")
    project.env["GIT_DIR"] = str(project.home / "from-a-hook")
    run = project.okstra("review", "--workers", "ann", "--detach", "--json")
    wait_until(lambda: panel.calls)

    project.write("new.py", "fixed = True\n")
    panel.release()

    done = project.okstra("wait", "--json")
    assert report_of(done)["findings"][0]["citations"][0]["verified"]
    assert "+    return eval(text)" in project.read(run.rows["ann-worker"]["promptPath"])
    assert not list(Path(run.json["runDir"]).glob("checkouts/*"))


def test_a_project_below_the_top_of_a_repository_with_no_commit(project, panel):
    panel.git("init", "-q")
    project.write("sub/.okstra/project.json", "{}")
    project.write("sub/new.py", RISKY)

    assert places(review(project, "--project-root", "sub")) == [("new.py", "bandit/B307")]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "no uncommitted change"),
        (["--base", "nope"], "is no commit"),
        (None, "not in a git repository"),
    ],
)
def test_nothing_to_review_is_refused(project, panel, flags, complaint):
    panel.commit()
    if flags is None:
        shutil.rmtree(project.root / ".git")

    done = review(project, *(flags or []))

    assert (done.code, complaint in done.stderr) == (2, True)


def test_a_rename_brings_nothing_in_but_a_deleted_import_does(project, panel):
    panel.commit()
    baseline = project.okstra("run", "All?", "--workers", "ruff,bandit", "--json").json[
        "reportDataPath"
    ]
    panel.git("mv", "shop/checkout.py", "shop/till.py")
    panel.git("init", "-q", "nested")
    project.write(
        "shop/orders.py", project.read("shop/orders.py").replace("import subprocess\n", "", 1)
    )

    done = review(project, "--baseline", baseline)

    assert ("shop/orders.py", "ruff/F821") in places(done)
    assert {path for path, _ in places(done)} == {"shop/orders.py"}
    assert ["subprocess" in gone["summary"] for gone in report_of(done)["goneFindings"]] == [True]


def test_a_quote_of_deleted_code_holds(project, panel):
    panel.commit()
    panel.git("rm", "-q", "shop/orders.py")
    panel.seat(
        "ann", finding("load_cart is still called", "shop/orders.py", 11, "def load_cart(cookie)")
    )

    [found] = report_of(project.okstra("review", "--workers", "ann", "--json"))["findings"]

    assert found["citations"][0]["verified"]


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"LC_ALL": "C", "PYTHONUTF8": "0"}, id="a-locale-that-is-not-utf-8"),
        pytest.param({"PYTHONWARNINGS": "error"}, id="warnings-as-errors"),
        pytest.param(
            {"GIT_CONFIG_PARAMETERS": "'core.autocrlf=true' 'core.safecrlf=true'"}, id="crlf"
        ),
    ],
)
def test_the_users_settings_change_no_finding(project, panel, settings):
    panel.commit()
    project.write("é 한.py", RISKY)
    project.env |= settings

    done = review(project)

    assert places(done) == [("é 한.py", "bandit/B307")]
    assert report_of(done)["findings"][0]["standing"] == "confirmed"


def test_a_repository_that_git_refuses_is_not_called_missing(project, panel):
    panel.commit()
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"

    done = review(project)

    assert done.code == 2
    assert "dubious ownership" in done.json["error"]
