import pytest

from tests.panel import report_of
from tests.review.test_review import RISKY, repository_files, review


@pytest.fixture
def history(project, panel):
    """A root, `one.py` (tagged), a merge of `side.py`, `two.py`, and an uncommitted `dirty.py`."""

    def add(name):
        project.write(name, RISKY)
        panel.git("add", name)
        panel.git("commit", "-qm", f"Add {name}")

    panel.commit()
    panel.git("switch", "-qc", "side")
    add("side.py")
    panel.git("switch", "-q", "main")
    add("one.py")
    panel.git("tag", "-am", "First", "v1")
    panel.git("merge", "-q", "--no-edit", "side")
    add("two.py")
    project.write("dirty.py", RISKY)
    project.write("one.py", "repaired = True\n")


def changed(project, *flags):
    done = review(project, "--dry-run", *flags)
    assert done.code == 0, done.stderr
    return done.json["changedFiles"]


def test_a_commit_is_reviewed_as_it_was_made(project, panel, history):
    before = repository_files(project)

    report = report_of(review(project, "--commit", "v1"))

    meta, [found] = report["meta"], report["findings"]
    assert found["citations"][0]["path"] == "one.py"
    assert meta["headCommit"] == panel.git("rev-parse", "v1^{commit}").strip()
    assert (meta["change"], meta["branch"]) == ("commit", "main")
    assert "hasUncommittedWork" not in meta
    assert repository_files(project) == before
    assert project.okstra("validate-run").code == 0


def test_uncommitted_work_names_the_commit_that_it_lies_on(project, panel, history):
    meta = report_of(review(project))["meta"]

    assert meta["headCommit"] == panel.git("rev-parse", "HEAD").strip()
    assert (meta["branch"], meta["hasUncommittedWork"]) == ("main", True)


def test_what_each_kind_of_revision_is_compared_with(project, history):
    assert changed(project, "--commit", "HEAD") == ["two.py"]
    assert changed(project, "--commit", "HEAD~1") == ["side.py"]
    assert changed(project, "--commit", ":/Add one") == ["one.py"]
    assert "shop/checkout.py" in changed(project, "--commit", "v1~1")
    assert changed(project, "--commit", "HEAD", "--base", "v1") == ["side.py", "two.py"]
    assert changed(project, "--commit", "side", "--base", "v1") == ["side.py"]


def test_a_revision_that_cannot_be_reviewed_is_refused_with_the_cause(project, panel, history):
    def refusal(*flags):
        done = review(project, "--commit", *flags)
        assert done.code == 2
        return done.stderr

    for nothing in ("nope", "", "HEAD^{tree}", "^HEAD", "main@{99}", "f" * 40):
        assert "is no commit here" in refusal(nothing)
    assert "give its start to --base" in refusal("v1..HEAD")
    assert "give --staged or --commit, not both" in refusal("HEAD", "--staged")
    panel.git("commit", "-q", "--allow-empty", "-m", "Nothing")
    assert "HEAD changes no file" in refusal("HEAD")


def test_the_oldest_commit_of_a_shallow_clone_is_not_taken_for_a_root(project, panel, history):
    clone = project.home / "shallow"
    panel.git("clone", "-q", "--depth=1", project.root.as_uri(), str(clone))

    done = review(project, "--commit", "HEAD", "--project-root", str(clone))

    assert done.code == 2
    assert "git fetch --unshallow origin" in done.stderr
