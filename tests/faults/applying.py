"""Killing `apply`, its writer or both, after which the checkout has all of the change or none."""

import shutil
import signal
import time
from collections import Counter

from tests.applying.conftest import Checkout
from tests.applying.writer_faults import fault
from tests.faults import invariants as must
from tests.faults.descendants import kill
from tests.faults.trial import watched_project
from tests.support import job, wait_until

FLAGS = {"edits": (), "merge": ("--merge",)}
_CHANGE = (
    "echo fixed >> a.txt; rm -r lib; echo file > lib; mv .gitignore ignored; "
    "mkdir -p new/deep; echo new > new/deep/file; ln -s ../a.txt new/link"
)
_USERS_WORK = "echo staged >> b.txt; git add b.txt; echo edited >> b.txt; echo mine > mine.txt"
_STEPS = {"edits": 7, "merge": 9}
"""The writer's renames and removals, and with `--merge` its two git commands."""
_NEXT_COMMANDS = (("status",), ("diff",), ("resume",), ("review", "--dry-run", "--workers", "ann"))


class Applying:
    """A checkout with the user's own work in it, and a run whose change is not yet applied."""

    def __init__(self, project, descendants, variant):
        self.project, self.descendants, self._steps = project, descendants, _STEPS[variant]
        self.checkout, self._arguments = Checkout(project), ("apply", "--json", *FLAGS[variant])
        self.checkout.start()
        project.define_providers(ann="true")
        assert project.dispatch([job("w", _CHANGE, worktree=True)]).code == 0
        self.checkout.sh(_USERS_WORK)
        self._copy = shutil.copytree(project.root, project.home / "before", symlinks=True)
        self._before, began = self.checkout.everything(), time.monotonic()
        assert project.okstra(*self._arguments).code == 0
        self._seconds, self._after = time.monotonic() - began, self.checkout.everything()
        assert self.checkout.sh("tail -n1 a.txt; tail -n2 b.txt") == "fixed\nstaged\nedited"
        self.start_over()

    def start_over(self):
        shutil.rmtree(self.project.root)
        shutil.copytree(self._copy, self.project.root, symlinks=True)
        self.checkout.sh("git update-index -q --refresh || true")

    @property
    def state(self):
        now = self.checkout.everything()
        return "before" if now == self._before else "after" if now == self._after else "mixed"

    def kill_at_any_time(self, share, *, with_group):
        command = self.project.start(*self._arguments)
        time.sleep(share * self._seconds)
        kill(command, with_group=with_group)
        return self.project.finish(command)

    def kill_at_a_step(self, share, victims):
        """Return how the command ended, and whether the checkout was half changed by then."""
        project, plain = self.project, self.project.env
        for name in ("pid", "go"):
            (project.root / f".okstra/writer.{name}").unlink(missing_ok=True)
        project.env = plain | fault(project, 1 + int(share * self._steps), "wait")
        command, project.env = project.start(*self._arguments), plain
        wait_until(lambda: project.read(".okstra/writer.pid") or command.poll() is not None)
        assert command.poll() is None, project.finish(command).stdout
        was_mixed = self.state == "mixed"
        if victims != "writer":
            kill(command, with_group=victims == "group")
            project.finish(command)
        if victims in ("writer", "both"):
            self.descendants.kill(int(project.read(".okstra/writer.pid")))
        project.release(".okstra/writer")
        return project.finish(command), was_mixed

    def assert_all_or_nothing(self):
        must.no_process_survives(self.descendants)
        assert self.state != "mixed", "the change is half applied"
        locks = list(self.project.root.glob(".git/*.lock"))
        assert not locks, f"git's locks are left: {locks}"

    def assert_applies_once(self):
        done = self.project.okstra(*self._arguments)
        assert done.code == 0, done.stderr
        self.assert_all_or_nothing()
        assert self.state == "after", "the change is lost"
        left = list(self.project.root.glob(".git/okstra-apply/[fik]*"))
        assert not left, f"apply has left {left}"


def survive(variant, chance, blows, folder):
    with watched_project(folder) as (project, descendants):
        applying, tally = Applying(project, descendants, variant), Counter()
        for _ in range(blows):
            victims = chance.choice(["command", "group", "writer", "both", "both"])
            share, was_mixed = chance.random(), False
            if victims in ("command", "group") and chance.random() < 0.6:
                done = applying.kill_at_any_time(share, with_group=victims == "group")
            else:
                done, was_mixed = applying.kill_at_a_step(share, victims)
            if victims == "writer" or done.code == -signal.SIGKILL:
                tally.update({"kills": 1, "of the group": victims == "group"})
                tally["mid-write"] += was_mixed
            if victims == "both":
                must.no_process_survives(descendants)
                project.okstra(*chance.choice(_NEXT_COMMANDS))
            applying.assert_all_or_nothing()
            if applying.state == "after":
                applying.assert_applies_once()
                applying.start_over()
        applying.assert_applies_once()
        return tally
