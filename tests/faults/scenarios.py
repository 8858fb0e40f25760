"""The runs to break. Every worker is witnessed, and gives the same answer however often it runs."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from tests.implementation.fixes import reviewed
from tests.panel import Panel, analysis, finding, report_of
from tests.planning.plans import stage
from tests.review.spotter import seat_spotter
from tests.shop import Shop, receipt_of
from tests.support import REPOSITORY, agent, job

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


class Scenario:
    """A run that its `arguments` start. Its `result` must not depend on what befell it."""

    has_report = True
    repository = None
    """The `Shop` in which the user's own work must stay as it is."""
    later_commands = ()
    """Those that add to the run, in their order."""


class Dispatch(Scenario):
    """Three rounds, with dependencies, retries, a job that fails for good and a deaf one."""

    has_report = False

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


class CrossVerification(Scenario):
    """Three analysts, a round of votes, a critic and a report writer."""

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


class Implementation(Scenario):
    """Two stages at once, of which one needs a fix run, and a third on their merge."""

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


class UserWorkflow(Scenario):
    """A step, a round of commands, three coroutines that ask and post, and a last effect."""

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


class SplitReview(Scenario):
    """Two reviewers and a critic on a change in three parts, with votes across the parts."""

    def __init__(self, project):
        self.project = project
        self.repository = shop = Shop(project)
        for name in ("first", "second", "third"):
            lines = (f"{name} {number} {'x' * 100}\n" for number in range(1200))
            project.write(f"{name}.txt", "".join(lines))
        seat_spotter(shop, "ann", "+third 7 ")
        seat_spotter(shop, "bob", "never there")
        seat_spotter(shop, "dee", "never there", on_roster=False)
        witness_providers(shop)
        self.arguments = ["review", "--workers", "ann,bob", "--critic", "dee", "--json"]
        self.arguments += ["--fail-on", "high", *project.flags]

    def result(self, done):
        report = report_of(done)
        return {
            "endings": done.endings,
            "findings": report["findings"],
            "coverage": report["coverage"],
        }


class FollowUps(Scenario):
    """Two conversations in a CLI with sessions and one without, by `continues` and by `send`."""

    has_report = False
    _PRICE_OF_A_PROMPT = 0.25

    def __init__(self, project):
        self.project = project
        fake = [sys.executable, "-IS", str(REPOSITORY / "tests/tools/fake_claude.py")]
        project.install("claude", f'exec {shlex.join([*WITNESS, *fake])} "$@"')
        project.define_providers(parrot=witnessed("sleep 0.03; grep -o 'Say-[0-9]'"))
        jobs = []
        for name, provider in (("a", "claude"), ("b", "claude"), ("c", "parrot")):
            jobs.append(agent(name, provider, prompt="Say-1"))
            jobs.append({"workerId": f"{name}-next", "continues": name, "prompt": "Say-2"})
        self.arguments = project.dispatch_arguments(jobs)
        messages = [("a", "Say-3"), ("c", "Say-3"), ("b-next", "Say-3"), ("a", "Say-4")]
        self.later_commands = [("send", *message, "--json") for message in messages]

    def result(self, done):
        answers = {name: self.project.read(row["resultPath"]) for name, row in done.rows.items()}
        # A session has heard a prompt for each attempt, and its last answer lists them all.
        last = {name[0]: answer for name, answer in answers.items() if name[0] != "c"}
        charged = self._PRICE_OF_A_PROMPT * sum(len(a.split(" | ")) for a in last.values())
        counted = self.project.okstra("cost", "--json").json["total"]["costUsd"]
        return {
            "endings": done.endings,
            "heard": {n: list(dict.fromkeys(re.findall("Say-.", a))) for n, a in answers.items()},
            "dollars counted, less those charged": counted - charged,
        }


class Fix(Scenario):
    """A fix of a finding in uncommitted work, with the proof that its test needs it."""

    _FLAGS, _WORK = (), reviewed.FIX_ADD + reviewed.TEST_ADD

    def __init__(self, project):
        self.project = project
        self.repository = shop = Shop(project)
        project.write("calc.py", reviewed.CALC.replace("a * 3", "a * 2"))
        project.write("test_old.py", reviewed.OLD_TEST)
        reviewed.seat(shop)
        assert project.okstra("review", "--workers", "ann,bob").code == 0
        shop.agent("ed", implement=self._WORK)
        witness_providers(shop)
        self.arguments = ["fix", "--executor", "ed", "--json", *self._FLAGS, *project.flags]
        self.arguments += ["--check", witnessed(reviewed.CHECK)]

    def result(self, done):
        receipt, git = receipt_of(done), self.repository.git
        passes = receipt["fix"].get("passes") or {"passes": []}
        return {
            "outcome": [receipt[key] for key in ("outcome", "failures", "conditions")],
            "proofs": reviewed.results(done),
            "passes": [(one["fixed"], one["stillOpen"]) for one in passes["passes"]],
            "tree": git("ls-tree", "-r", receipt["headCommit"]),
            "commits": git("log", "--format=%s", receipt["headCommit"]),
            "what apply would take": self.project.okstra("diff").stdout,
        }


class FixUntilClean(Fix):
    """A fix that brings in a defect, the review that finds it, and a second pass of both."""

    _FLAGS, _WORK = ("--until-clean",), reviewed.TWO_PASSES


class FanOut(Scenario):
    """A job for each item, one that takes their results, a row of branches, and `--on-finish`."""

    has_report = False

    def __init__(self, project):
        self.project, self.repository = project, Shop(project)
        project.define_providers(parrot=witnessed("sleep 0.03; grep -o 'about-[a-z.]*'"))
        items = {"forEach": {"items": ["v", "w", "x", "y"]}, "prompt": "about-{item}"}
        files = {"forEach": {"glob": "*.{sh,txt}"}, "prompt": "about-{item}"}
        # An interrupted job goes on in its worktree as it left it, so the work must be repeatable.
        write = witnessed("sleep 0.03; echo $OKSTRA_ITEM > by-$OKSTRA_WORKER_ID")
        jobs = [
            agent("item", "parrot", **items),
            agent("file", "parrot", **files),
            agent("merge", "parrot", dependsOn=["item", "file"], inputs=True),
            job("base", write, worktree=True),
            job("middle", write, baseOn="base"),
            job("top", write, baseOn="middle", forEach={"items": ["p", "q"]}),
        ]
        tell = 'echo $OKSTRA_RUN_STATUS >> "$HOME/told"'
        self.arguments = project.dispatch_arguments(jobs, "--on-finish", tell, concurrency=3)

    def result(self, done):
        shop, rows = self.repository, done.rows
        branches = {name: row["branch"] for name, row in rows.items() if row.get("branch")}
        return {
            "endings": done.endings,
            "merged": self.project.read(rows["merge"]["resultPath"]).split(),
            "trees": {name: shop.git("ls-tree", b) for name, b in branches.items()},
            "commits": {name: shop.git("log", "--format=%s", b) for name, b in branches.items()},
            "told": self._told(),
        }

    def _told(self):
        path = self.project.home / "told"
        if path.exists():
            return path.read_text().split()
        # A kill can come before the command is stored. One that has started outlives a killed
        # supervisor, so it may not have written yet.
        names = [event["event"] for event in self.project.events()]
        is_cut_off = "on-finish.started" in names and "on-finish.ended" not in names
        has_started = is_cut_off and not any(self.project.root.glob(".okstra/**/*.ticket"))
        return ["completed"] if has_started or "on-finish.set" not in names else []


SCENARIOS = {
    "dispatch": Dispatch,
    "cross-verification": CrossVerification,
    "implementation": Implementation,
    "workflow": UserWorkflow,
    "split-review": SplitReview,
    "follow-ups": FollowUps,
    "fix": Fix,
    "fix-until-clean": FixUntilClean,
    "fan-out": FanOut,
}
