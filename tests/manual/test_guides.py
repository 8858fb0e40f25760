"""The README's and the guides' commands, run as they are written in the demo's project.

A `console` block's output is compared with the real one. A command must exit 0, unless `echo $?`
follows it. If a page has gone stale, the failure shows the real output to put into it.
"""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import closing, nullcontext

import pytest

from tests.manual.pages import Command, Excerpt, SavedFile, shows, steps_of
from tests.support import REPOSITORY
from tests.tools.mock_forge import MockGitHub

GUIDES = sorted((REPOSITORY / "docs/guides").glob("*.md"))
SET_UP = ("make ", "pip install ")
"""The commands that tests/install and .ci/run cover."""
EXIT_CODE = "echo $?"


def copy_examples(checkout):
    """The demo writes in the build/ beside its examples/, which must not be the repository's."""
    shutil.copytree(REPOSITORY / "examples/demo", checkout / "examples/demo")


class Reader:
    """Someone who follows a page in a shell."""

    def __init__(self, project):
        self.project, self.exit_code = project, 0
        copy_examples(project.root)
        enter = "sh examples/demo/setup.sh && . build/demo/activate"
        assert enter in (REPOSITORY / "docs/README.md").read_text()
        code, output = self.run(f'{enter} && echo "$PWD" && echo "$OKSTRA_HOME"')
        assert code == 0, output
        folder, project.env["OKSTRA_HOME"] = output.splitlines()
        project.root /= folder

    def run(self, line):
        if line == EXIT_CODE:
            return 0, f"{self.exit_code}\n"
        project = self.project
        if line.startswith("okstra ") and not re.search(r"[$|<>&;*`~\\]", line):
            # This needs no shell, so it can be a fork of the warm server.
            words = shlex.split(line, comments=True)[1:]
            process = project.start(*words, stderr=subprocess.STDOUT)
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            options = {"cwd": project.root, "env": project.env, "stderr": subprocess.STDOUT}
            process = subprocess.Popen(line, shell=True, encoding="utf-8", **streams, **options)
        output, _ = process.communicate(timeout=180)
        self.exit_code = process.returncode
        return process.returncode, output

    def open_pull_request(self):
        """Commit the work to a branch, as pull request 12 on a mock of GitHub."""
        code, output = self.run(
            "git clone -q --bare . ../origin.git && git remote add origin ../origin.git && "
            "git fetch -q origin && git checkout -qb coupons && git add shop && "
            f"git commit -qm 'Add coupons' && git push -q origin HEAD:{MockGitHub.ref}"
        )
        assert code == 0, output
        forge = MockGitHub(self.project.root.parent / "origin.git")
        self.project.env |= forge.env
        return closing(forge)

    def follow(self, page):
        """Take the page's steps, and yield a description of each that does not go as it says."""
        steps = list(steps_of(page))
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            match step:
                case SavedFile(name, text):
                    self.project.write(name, text)
                case Excerpt(source, text):
                    if not source or text not in (page.parent / source).read_text("utf-8"):
                        yield f"This block is neither run nor part of {source}:\n{text}"
                case Command(line, shown) if not line.startswith(SET_UP):
                    code, output = self.run(line)
                    may_fail = getattr(following, "line", None) == EXIT_CODE
                    if (code and not may_fail) or not (shown is None or shows(shown, output)):
                        yield f"$ {line}\n{output}(exit {code})"


@pytest.mark.parametrize("page", [REPOSITORY / "README.md", *GUIDES], ids=lambda page: page.stem)
def test_a_page_shows_what_really_happens(project, page):
    reader = Reader(project)

    with reader.open_pull_request() if page.stem == "ci" else nullcontext():
        stale = list(reader.follow(page))

    if stale:
        pytest.fail("\n\n".join([f"{page.name} is stale. The real output:", *stale]), pytrace=False)


def test_a_stale_page_is_noticed(project, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```console\n$ echo new\nold\n$ false\n$ echo $?\n1\n```\n"
        "```sh\nexit 3\n```\n```python\nunchecked()\n```\n"
    )

    assert list(Reader(project).follow(page)) == [
        "$ echo new\nnew\n(exit 0)",
        "$ exit 3\n(exit 3)",
        "This block is neither run nor part of None:\nunchecked()\n",
    ]


@pytest.mark.parametrize(
    ("shown", "output", "fits"),
    [
        ("took 1.5s at 3f2a91c", "took 12s at 0b77d1e", True),
        ("…\nb\n…", "a\nb\nc\nd", True),
        ("Verdict: 3 of 4 …", "Verdict: 3 of 4 were confirmed", True),
        ("3 findings", "4 findings", False),
        ("a\nc", "a\nb\nc", False),
        ("a", "a\nb", False),
        ("a …", "a b\nc", False),
        ("b\n…\na", "a\nb", False),
    ],
)
def test_only_times_ids_and_marked_omissions_may_differ(shown, output, fits):
    assert shows(shown.split("\n"), output) == fits


def test_the_demo_leaves_the_users_git_set_up_and_home_alone(project):
    copy_examples(project.root)
    (project.home / ".gitconfig").write_text(
        "[commit]\ngpgSign = true\n[user]\nuseConfigOnly = true\n"
    )
    project.write("build/demo/shop/left-by-the-last-run", "")
    project.install("bwrap", "exit 1")
    before = sorted(project.home.rglob("*"))
    env = project.env | {"GIT_DIR": os.fspath(project.root / "elsewhere")}

    done = subprocess.run(
        ["sh", "examples/demo/run.sh"], cwd=project.root, env=env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("fails without the fix, and passes with it") == 2
    assert "0 still open, 2 fixed" in done.stdout
    assert sorted(project.home.rglob("*")) == before
    assert {path.name for path in project.root.iterdir()} == {".okstra", "build", "examples"}
    assert not (project.root / "build/demo/shop/left-by-the-last-run").exists()


def test_the_demo_stops_at_a_step_that_fails(project):
    copy_examples(project.root)
    project.install("okstra", 'echo "ran $1"; [ "$1" != show ]')

    done = subprocess.run(
        ["sh", "examples/demo/run.sh"], cwd=project.root, env=project.env, capture_output=True
    )

    assert (done.returncode, re.findall(rb"(?m)^ran (\w+)", done.stdout)) == (
        1,
        [b"review", b"show"],
    )
