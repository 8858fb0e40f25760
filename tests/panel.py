import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import REPOSITORY

MODEL = REPOSITORY / "tests/tools/scripted_model.py"


def finding(summary, path=None, line=None, quote=None, **keys):
    citations = [{"path": path, "line": line, "quote": quote}] if path else []
    return {"summary": summary, "citations": citations, **keys}


INJECTION = finding(
    "SQL injection in find_orders", "shop/orders.py", 8, "SELECT * FROM orders", severity="critical"
)
DOUBLE = finding(
    "charge retries without an idempotency key",
    "shop/checkout.py",
    22,
    "gateway.charge(card",
    severity="high",
)
INVENTED = finding("refund ignores the currency", "shop/refunds.py", 3, "refund(amount)")
DISPUTED = finding(
    "total keeps discounts between calls", "shop/checkout.py", 9, "discounts=[]", severity="low"
)


def analysis(*findings):
    return {"summary": "My view.", "findings": list(findings)}


class Panel:
    """A project with scripted models as its providers."""

    def __init__(self, project):
        self.project, self.names = project, []
        shutil.copytree(REPOSITORY / "examples/shop", project.root, dirs_exist_ok=True)
        self.config = {"providers": {}}

    def seat(self, name, *findings, on_roster=True, **script):
        path = self.project.home / f"{name}.json"
        path.write_text(json.dumps({"analysis": analysis(*findings), **script}))
        command = [sys.executable, "-IS", str(MODEL), str(path)]
        self.config["providers"][name] = {"command": command, "family": name}
        (self.project.home / ".okstra/config.json").write_text(json.dumps(self.config))
        self.names += [name] if on_roster and name not in self.names else []

    def seat_three(self):
        """Between them: one consensus, one lone truth, one invention and one lasting dispute."""
        against = "DISAGREE counter-evidence"
        self.seat("ann", INJECTION, DOUBLE, reverify={"refund": against, "discounts": against})
        self.seat("bob", INJECTION, INVENTED, reverify={})
        self.seat("cy", INJECTION, DISPUTED, reverify={"refund": against})

    def arguments(self, *flags):
        return [
            "run",
            "Why is checkout charged twice?",
            "--workers",
            ",".join(self.names),
            "--json",
            *flags,
        ]

    def run(self, *flags):
        return self.project.okstra(*self.arguments(*flags))

    @property
    def calls(self):
        path = self.project.home / "calls"
        return sorted(path.read_text().split()) if path.exists() else []

    def release(self):
        (self.project.home / "go").touch()

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        project = self.project
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=project.root, env=project.env, text=True
        )

    def commit(self):
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")


def report_of(done):
    assert "reportDataPath" in done.json, done.stderr
    return json.loads(Path(done.json["reportDataPath"]).read_text())


def classes(report):
    return {found["summary"]: found["classification"] for found in report["findings"]}
