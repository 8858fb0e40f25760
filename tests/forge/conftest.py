import shutil

import pytest

from okstra.cli import terminal
from okstra.forge import task
from tests.panel import finding
from tests.tools.mock_forge import MockGitHub, MockGitLab

REFUNDS = '''"""Paying money back."""


def refund(gateway, order):
    amount = order.total * 100
    gateway.credit(order.card, amount)
    return amount


def lookup(database, name):
    return database.execute(f"SELECT * FROM refunds WHERE name = '{name}'")
'''
CENTS = finding(
    "refund multiplies a total that is in cents already",
    "shop/refunds.py",
    5,
    "order.total * 100",
    severity="high",
)
INJECTION = finding(
    "SQL injection in lookup", "shop/refunds.py", 11, "SELECT * FROM refunds", severity="critical"
)
OUTSIDE = finding("total keeps discounts between calls", "shop/checkout.py", 9, "discounts=[]")


class Hosted:
    """A project whose branch `feature` is request 12 on a mock forge. `feature` is checked out."""

    def __init__(self, panel, forge_type):
        self.panel, self.project, self.git = panel, panel.project, panel.git
        self.bare, self._ref = panel.project.home / "origin.git", forge_type.ref
        panel.commit()
        self.git("clone", "-q", "--bare", ".", str(self.bare))
        self.git("remote", "add", "origin", self.bare.as_uri())
        self.git("checkout", "-qb", "feature")
        self.forge = None
        checkout = self.project.read("shop/checkout.py").replace("{amout}", "{amount}")
        self.push({"shop/refunds.py": REFUNDS, "shop/checkout.py": checkout, "NOTES.md": "New.\n"})
        self.forge = forge_type(self.bare)
        self.project.env |= self.forge.env

    def push(self, files):
        for name, text in files.items():
            self.project.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        self.git("push", "-qf", "origin", f"HEAD:{self._ref}")
        if self.forge:
            self.forge.pushed()

    def clone_anew(self, *flags):
        """Replace the project with a clone of `main`, as the next CI job has it."""
        shutil.rmtree(self.project.root)
        self.project.root.mkdir()
        self.git("clone", "-q", *flags, self.bare.as_uri(), ".")

    def seat(self, *findings, **script):
        for name in ("ann", "bob"):
            self.panel.seat(name, *findings, **script)

    def review(self, *flags):
        return self.project.okstra("review", "--workers", "ann,bob", *flags)

    def reviewed(self, *findings, post=False):
        self.seat(*findings)
        done = self.review("--pr", 12, "--json", *(["--post"] if post else []))
        assert done.code == 0, done.stdout + done.stderr
        return done

    def post(self, *flags):
        return self.project.okstra("post", "--json", *flags)

    @property
    def places(self):
        return sorted((note.place["path"], note.place["line"]) for note in self.forge.inline)


def _hosted(panel, forge_type):
    hosted = Hosted(panel, forge_type)
    yield hosted
    hosted.forge.close()
    assert hosted.forge.broken_rules == []


@pytest.fixture(params=[MockGitHub, MockGitLab], ids=["github", "gitlab"])
def hosted(request, panel):
    yield from _hosted(panel, request.param)


@pytest.fixture
def github(panel):
    yield from _hosted(panel, MockGitHub)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that a command in this process has meant to wait. It does not wait them."""
    seconds, tell = [], task._wait

    def in_a_run(ctx, amount, why):
        seconds.extend([amount] if amount else [])
        tell(ctx, 0, why)

    monkeypatch.setattr(task, "_wait", in_a_run)
    monkeypatch.setattr(terminal, "wait", lambda amount, _why: seconds.append(amount))
    return seconds
