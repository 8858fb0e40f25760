"""The runs to break. Every worker is witnessed, and gives the same answer however often it runs.

Each has the `arguments` that start it, and a `result` that must not depend on what befell it.
"""

import json
import shlex
import shutil
from pathlib import Path

from tests.panel import Panel, analysis, finding, report_of
from tests.planning.plans import stage
from tests.shop import Shop
from tests.support import job

WITNESS = ["sh", str(Path(__file__).with_name("witness.sh"))]
_DEAF = "trap '' TERM; sleep 0.2; kill -0 $PPID || sleep 5"
"""If SIGTERM has ended its witness, it lingers for longer than `resume` takes to start."""


def witnessed(script):
    return shlex.join([*WITNESS, "sh", "-c", script])


def git_but(command, script):
    """A stand-in for git that runs `script` before each `git COMMAND`."""
    return f'case " $* " in *" {command} "*) {script};; esac; exec {shutil.which("git")} "$@"'


def witness_providers(panel):
    for provider in panel.config["providers"].values():
        provider["command"] = [*WITNESS, *provider["command"]]
    (panel.project.home / ".okstra/config.json").write_text(json.dumps(panel.config))


class Dispatch:
    """Three rounds, with dependencies, retries, a job that fails for good and a deaf one."""

    has_report, repository = False, None

    def __init__(self, project):
        self.project = project
        project.define_providers(parrot=witnessed("sleep 0.05; cat"))
        jobs = [
            self._step("a"),
            self._step("b"),
            self._step("c", "a", "b"),
            # One retry is enough only if an interruption spends none.
            self._step("flaky", "a", first="[ -e tried ] || { : > tried; exit 1; }", retries=1),
            self._step("doomed", first="exit 3", retries=2),
            self._step("never", "doomed"),
            self._step("deaf", first=_DEAF, round=2),
            self._step("d", "c", round=2),
            self._step("e", "d", "flaky", round=2),
            {"workerId": "agent", "provider": "parrot", "prompt": "Why?", "round": 2},
            {"workerId": "follow-up", "continues": "agent", "prompt": "And then?"},
            *(self._step(f"f{number}", "e", round=3) for number in range(4)),
        ]
        self.arguments = project.dispatch_arguments(jobs, concurrency=3)

    @staticmethod
    def _step(name, *needs, first=":", **keys):
        """Its result is written in two halves, and holds those of the jobs that it needs."""
        inputs = " ".join(f"out/{need}" for need in needs)
        script = f"{first}; {{ echo {name}; sleep 0.05; cat {inputs}; }} > out/{name}"
        return job(name, witnessed(script), dependsOn=needs, resultPath=f"out/{name}", **keys)

    def result(self, done):
        completed = {name: row for name, row in done.rows.items() if row["status"] == "completed"}
        endings = [(e["workerId"], e["reason"]) for e in self.project.events("attempt.ended")]
        return {
            "endings": done.endings,
            "results": {name: self.project.read(r["resultPath"]) for name, r in completed.items()},
            "failures of doomed": endings.count(("doomed", "exit-nonzero")),
        }


class CrossVerification:
    """Three analysts, a round of votes, a critic and a report writer."""

    has_report = True

    def __init__(self, project):
        self.project, self.repository = project, Shop(project)
        panel = Panel(project)
        panel.seat_three()
        gap = analysis(finding("load_cart unpickles a cookie", "shop/orders.py", 12))
        panel.seat("dee", on_roster=False, critic=gap, **{"report-writer": "It retries."})
        witness_providers(panel)
        self.arguments = panel.arguments(
            "--critic", "dee", "--report-writer", "dee", *project.flags
        )

    def result(self, done):
        report = report_of(done)
        return {
            "endings": done.endings,
            "findings": report["findings"],
            "rounds": len(report["crossVerification"]["roundHistory"]),
        }


class Implementation:
    """Two stages at once, of which one needs a fix run, and a third on their merge."""

    has_report = True

    def __init__(self, project):
        self.project = project
        self.repository = shop = Shop(project)
        plan = shop.approved(self._part(1), self._part(2), self._part(3, 1, 2))
        write = 'sleep 0.05; echo {} > "${{OKSTRA_WORKER_ID%%-*}}.txt"'.format
        draft = f"case $OKSTRA_WORKER_ID in s2-*) {write('bad')};; *) {write('good')}; esac"
        shop.agent("ed", implement=draft, fix=write("good"))
        witness_providers(shop)
        self._leave_work_lying_about(shop)
        self.arguments = [
            *("run", "--type", "implementation", "--approved-plan", plan),
            *("--executor", "ed", "--json", *project.flags),
        ]

    @staticmethod
    def _part(number, *after):
        name = f"s{number}.txt"
        checks = [witnessed(f"grep -q good {name}")]
        return stage(number, f"Write {name}", after=after, write=[name], checks=checks)

    def _leave_work_lying_about(self, shop):
        shop.git("branch", "idea")
        for text, command in (("stashed", ["stash"]), ("staged", ["add", "notes.txt"])):
            self.project.write("notes.txt", text)
            shop.git(*command)
        self.project.write("notes.txt", "edited")
        self.project.write("untracked.txt", "new")

    def result(self, done):
        receipt, git = report_of(done)["implementation"], self.repository.git
        # Which stage needs the merge commit is a matter of chance.
        subjects = git("log", "--no-merges", "--format=%s", receipt["branch"]).splitlines()
        return {
            "outcome": [receipt[key] for key in ("outcome", "failures", "conditions")],
            "stages": [(s["status"], s["fixRuns"], s["changed"]) for s in receipt["stages"]],
            "tree": git("ls-tree", "-r", receipt["branch"]),
            "commits": sorted(subjects),
        }


class UserWorkflow:
    """A step, a round of commands, three coroutines that ask and post, and a last effect."""

    has_report, repository = True, None

    def __init__(self, project):
        self.project = project
        answer = """sleep 0.03; printf '{"text": "%s"}' "$(grep -o 'built [a-z]*')" """
        project.define_providers(writer=witnessed(answer))
        flow = Path(__file__).with_name("release_flow.py")
        build = witnessed("sleep 0.03; echo built $PART")
        self.arguments = ["workflow", f"{flow}:release", "--arg", f"build={build}", "--json"]
        self.arguments += project.flags

    def result(self, done):
        lines = (self.project.home / "posts").read_text().splitlines()
        posts = {tuple(line.split()) for line in lines}
        return {
            "endings": done.endings,
            "result": done.json.get("result"),
            "effects, once for each key": sorted(name for name, _, _ in posts),
            "keys": len({key for _, key, _ in posts}),
            "values of the step": len({token for _, _, token in posts}),
        }


SCENARIOS = {
    "dispatch": Dispatch,
    "cross-verification": CrossVerification,
    "implementation": Implementation,
    "workflow": UserWorkflow,
}
