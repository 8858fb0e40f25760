import os
import stat
import subprocess

import pytest

from okstra.applying.apply import apply_change
from okstra.applying.changes import RunChange
from okstra.applying.transaction import Transaction
from okstra.git.repository import Repository
from okstra.journal.layout import RunLayout

START = """
git init -q -b main
git config user.name Test; git config user.email test@example.com
seq 12 > a.txt; seq 101 112 > b.txt; mkdir lib; echo one > lib/one; echo '*.log' > .gitignore
"""


class Checkout:
    """A repository, and changes to it that are made by a shell script instead of a run."""

    def __init__(self, project):
        self.project, self.root = project, project.root
        project.env["PATH"] = os.environ["PATH"]  # The same git as okstra's, in this process.

    def sh(self, script, cwd=None):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=cwd or self.root, env=self.project.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace").rstrip("\n")

    def start(self, script=""):
        self.sh(f"{START}{script}\ngit add -A; git commit -qm Start")

    def change(self, script, *, on_snapshot=False, root=None):
        """Commit what the script does, on a branch from HEAD or from the uncommitted work."""
        anchor, work = self.sh("git rev-parse HEAD"), self.project.home / "work"
        if on_snapshot:
            anchor = self.sh(
                "export GIT_INDEX_FILE=~/index; git add -A; "
                "git commit-tree -p HEAD -m Snapshot $(git write-tree)"
            )
        self.sh(f"git worktree add -q -b task {work} {anchor}")
        self.sh(f"{script}\ngit add -A; git commit -qm Fix --author 'Ed <ed@example.com>'", work)
        root = root or self.root
        layout = RunLayout(root, "task", "implementation", 1)
        head = self.sh("git rev-parse task")
        self.made = RunChange(Repository.of(root), layout, "task", anchor, head, "passed")
        return work

    def apply(self, **options):
        return apply_change(self.made, **options)

    def files(self, top=None):
        """Each file and folder, with its mode and content."""
        top, found = top or self.root, {}
        for folder, folders, names in os.walk(top):
            folders[:] = set(folders) - {".git", ".okstra"}
            for name in {*folders, *names} - {".git"}:
                path = top / folder / name
                content = os.readlink(path) if path.is_symlink() else None
                content = content or (path.read_bytes() if path.is_file() else None)
                found[str(path.relative_to(top))] = stat.filemode(path.lstat().st_mode), content
        return found

    def git_state(self):
        return (self.root / ".git/index").read_bytes(), self.sh("git rev-parse HEAD")

    def everything(self):
        return self.files(), self.sh("git ls-files --stage -v; git rev-parse HEAD")


@pytest.fixture
def checkout(project):
    return Checkout(project)


@pytest.fixture
def quick_writer(monkeypatch):
    """Write in the test's own process, which saves starting an interpreter for each apply."""
    monkeypatch.setattr(Transaction, "write_in_subprocess", Transaction.write)
