import json
import shutil
import subprocess
import sys
from pathlib import Path

import anyio

from okstra.testing import REAL, Exit, Script
from tests.support import REPOSITORY
from tests.tools.scripted_model import Call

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


async def answer_of(job):
    """A scripted model answers in this process. Checks and shell scripts are run."""
    if job.command[2:3] != [str(MODEL)]:
        return REAL
    call = Call(job.command[3], job.prompt, job.env)
    while call.is_held():
        await anyio.sleep(0.05)
    return Exit(*call.ending())


class Panel:
    """A project with scripted models as its providers.

    With `in_process`, the project's commands run on `okstra.testing` in the test's own process.
    """

    def __init__(self, project, *, in_process=False):
        self.project, self.names, self.config = project, [], {"providers": {}}
        if in_process:
            project.script = Script({"*": answer_of}, project_root=project.root)
        self.write_files()

    def write_files(self):
        shutil.copytree(REPOSITORY / "examples/shop", self.project.root, dirs_exist_ok=True)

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
