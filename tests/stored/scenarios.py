"""The runs that are recorded. Each scenario makes its runs, and returns the commands to go on with.

The agents answer by job id and never read a prompt, since a later release may reword it.
"""

import json
import shlex
import subprocess
from functools import partial

import psutil

from tests.planning.plans import plan_of, stage
from tests.stored.observed import calls
from tests.support import is_alive, wait_until

AGENT = """\
cat > /dev/null
answer=$(sh ~/answers.sh)
echo "$OKSTRA_WORKER_ID" >> ~/calls
while [ -e ~/"hold-$OKSTRA_WORKER_ID" ]; do sleep 0.05; done
printf '%s\\n' "${answer:-Done.}"
"""
MAKERS = {
    "ann": {"family": "anthropic"},
    "bob": {"model": "amazon-bedrock/anthropic.claude-sonnet-4"},
    "cy": {},
}
RESUME = ["resume"]


class Recording:
    """A git repository with three agents, one of them of no known maker."""

    def __init__(self, project):
        self.project = project
        providers = {name: {"command": "sh ~/agent.sh", **keys} for name, keys in MAKERS.items()}
        (project.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))
        (project.home / "agent.sh").write_text(AGENT)
        (project.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.git("init", "-q", "-b", "main", "--template=")

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.project.root, env=self.project.env, check=True)

    def commit(self, files):
        for name, text in files.items():
            self.project.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")

    def answers(self, by_job):
        """Shell code for each pattern of job ids. The first match counts."""
        cases = "".join(f"{pattern})\n{code}\n;;\n" for pattern, code in by_job.items())
        (self.project.home / "answers.sh").write_text(f"case $OKSTRA_WORKER_ID in\n{cases}esac\n")

    def finish(self, *command):
        done = self.project.okstra(*command, "--json")
        assert done.code == 0, done.stdout + done.stderr
        return done.json

    def kill_during(self, job, *command):
        """Kill the supervisor once `job` has done its work, and is the only one yet to answer."""
        hold = self.project.home / f"hold-{job}"
        hold.touch()
        supervisor = self.project.start(*command)
        wait_until(lambda: job in calls(self.project))
        wait_until(lambda: self._unfinished_jobs() == [job])
        descendants = psutil.Process(supervisor.pid).children(recursive=True)
        supervisor.kill()
        wait_until(lambda: not any(map(is_alive, descendants)))
        hold.unlink()

    def _unfinished_jobs(self):
        rows = self.project.status().rows
        return [job for job, row in rows.items() if row["status"] in ("in-progress", "not-run")]


def say(answer):
    return f"printf %s {shlex.quote(answer if isinstance(answer, str) else json.dumps(answer))}"


def finds(*findings):
    return say({"summary": "My view.", "findings": findings})


def finding(summary, severity, path, line, quote):
    citation = {"path": path, "line": line, "quote": quote}
    return {"summary": summary, "severity": severity, "citations": [citation]}


def votes(verdicts):
    block = "### {}\n**Verdict**: {}\n**Note**: I tried it.\n**Explanation**: I saw.\n"
    return say("".join(block.format(*vote) for vote in verdicts.items()))


# Reviews

PAY = """\
def refund(user, order):
    if order.owner != user:
        raise PermissionError(order.id)
    order.refund(order.total)


def charge(card, amount):
    print(card.number)
    return card.charge(amount)


def fee(amount):
    return amount * 0.03
"""
CHANGED_PAY = """\
def refund(user, order):
    order.refund(order.total)


def charge(card, amount):
    print(card.number)
    return card.charge(amount) or card.charge(amount)


def fee(amount):
    return amount * 3 // 100
"""
PAY_PATH = "src/pay.py"
OWNER = finding("anyone can refund any order", "P0", PAY_PATH, 2, "if order.owner != user:")
LEAK = finding("the card number is printed", "medium", PAY_PATH, 6, "print(card.number)")
TWICE = finding("a declined charge is tried again", "spicy", PAY_PATH, 7, "or card.charge(amount)")
ROUNDS = finding("the fee is rounded down", "low", PAY_PATH, 11, "amount * 3 // 100")
FLOAT = finding("money is held in a float", "low", PAY_PATH, 13, "amount * 0.03")
AGREED = {f"F-00{number}": "AGREE" for number in range(1, 5)}


def review_stopped_in(job, recording):
    recording.commit({PAY_PATH: PAY})
    recording.answers({"*": finds(LEAK, FLOAT)})
    baseline = recording.finish("run", "What is wrong?", "--workers", "ann", "--task-key", "before")
    recording.project.write(PAY_PATH, CHANGED_PAY)
    recording.answers(
        {
            "ann-worker": finds(OWNER, LEAK),
            "bob-worker": finds(LEAK, TWICE),
            "cy-worker": finds(OWNER, ROUNDS),
            "ann-*": votes(AGREED | {"F-004": "DISAGREE\n**Basis**: counter-evidence"}),
            "*": votes(AGREED),
        }
    )
    flags = ("--workers", "ann,bob,cy", "--baseline", baseline["reportDataPath"])
    recording.kill_during(job, "review", "--fail-on", "high", *flags)
    return [RESUME]


def review_with_a_cut_diff(recording, job=None):
    """The lock file pushes the change to the code out of the prompt."""
    recording.commit({PAY_PATH: PAY})
    recording.project.write(PAY_PATH, CHANGED_PAY)
    recording.project.write("package-lock.json", '{"name": "left-pad", "dev": true}\n' * 9000)
    prefixed = finding("the card number is printed", "low", f"b/{PAY_PATH}", 6, "print(card")
    recording.answers({"*": finds() if job else finds(prefixed)})
    start = partial(recording.kill_during, job) if job else recording.finish
    start("review", "--fail-on", "high", "--workers", "ann")
    return [RESUME]


def review_by_an_analyser(recording):
    """The old name `order` matches the diff's header, and ruff cannot read the TypeScript."""
    old = "def total():\n    return order\n"
    recording.commit({"orders.py": old})
    recording.project.write("orders.py", old + "\n\ndef tax():\n    return rate\n")
    recording.project.write("cart.ts", "export const total = 0;\n")
    recording.finish("review", "--workers", "ruff", "--fail-on", "critical")
    return [RESUME]


# Plans

CALC = {
    "add.sh": "add() { echo $(($1 - $2)); }\n",
    "double.sh": "double() { echo $1; }\n",
    "tests/test_add.sh": '. ./add.sh\n[ "$(add 2 2)" = 4 ]\n',
    "tests/test_double.sh": '. ./add.sh\n. ./double.sh\n[ "$(double 3)" = 6 ]\n',
}
TASK = "Make add add, and double double."
FIX_ADD = "echo 'add() { echo $(($1 + $2)); }' > add.sh"
FIX_DOUBLE = "echo 'double() { add $1 $1; }' > double.sh"
PLAN_ITEMS = ["P-Opt-1", "P-Opt-2", "P-Step-1.1", "P-Step-2.1", "P-Val-1", "P-Rb-1", "P-Req-1"]
SOUND = dict.fromkeys([*PLAN_ITEMS, "P-Dep-1", "P-Dep-2"], "AGREE")
PLAN = ("run", TASK, "--type", "implementation-planning", "--task-key", "calc")
PLAN_PATH = ".okstra/tasks/calc/runs/implementation-planning/reports/"
PLAN_PATH += "final-report-implementation-planning-001.md"
PLAN_RUN = "calc/implementation-planning-001"
BUILD = ["run", "--type", "implementation", "--executor", "ann", "--approved-plan", PLAN_PATH]
VERIFY = ["run", "--type", "final-verification", "--workers", "ann,cy"]
HAND_OFF = ["run", "--type", "release-handoff"]


def calc_plan(second_step="Call add from double"):
    first = stage(1, "Use a plus sign in add", write=["add.sh"], checks=["sh tests/test_add.sh"])
    checks = ["sh tests/test_double.sh"]
    return say(plan_of(first, stage(2, second_step, after=[1], write=["double.sh"], checks=checks)))


def calculator(recording, answers=()):
    recording.commit(CALC)
    usual = {
        "*-plan": calc_plan(),
        "*-plan-verify-*": votes(SOUND),
        "s1-implement": FIX_ADD,
        "s2-implement": FIX_DOUBLE,
        "*": finds(),
    }
    answers = dict(answers)
    recording.answers(answers | {job: code for job, code in usual.items() if job not in answers})


def plan_stopped_in_its_vote(recording):
    subtracts = finding("add subtracts", "high", "add.sh", 1, "$1 - $2")
    calculator(recording, {"*-worker": finds(subtracts)})
    recording.kill_during("cy-worker-plan-verify-r1", *PLAN, "--workers", "ann,bob,cy")
    return [RESUME, ["approve", PLAN_RUN]]


def plan_with_an_open_question(recording):
    doubted = SOUND | {"P-Step-2.1": "DISAGREE(e)\n**Fixability**: needs-user-input"}
    replanned = calc_plan("Call add from double, for whole numbers only")
    calculator(recording, {"*-plan-verify-r1": votes(doubted), "*-replan-*": replanned})
    assert recording.finish(*PLAN, "--workers", "ann,cy")["openQuestions"] == ["C-001"]
    return [["answer", PLAN_RUN, "C-001", "Whole numbers only."], RESUME, ["approve", PLAN_RUN]]


def plan_approved(recording):
    calculator(recording)
    recording.finish(*PLAN, "--workers", "ann,cy")
    recording.finish("approve", PLAN_RUN)
    return [BUILD]


# Implementations

SMALL_TASK = ("run", "Make add add.", "--type", "implementation", "--executor", "ann")
SMALL_TASK += ("--check", "sh tests/test_add.sh", "--review", "always", "--task-key", "calc")


def implementation_stopped_in(job, recording):
    """The executor's first try fails the check, and a fix run follows."""
    wrong = "echo 'add() { echo $1; }' > add.sh"
    minor = finding("add takes only two numbers", "P0", "add.sh", 1, "$1 + $2")
    calculator(recording, {"s1-implement": wrong, "s1-fix-*": FIX_ADD, "*-review-*": finds(minor)})
    recording.kill_during(job, *SMALL_TASK)
    return [RESUME]


def implementation_stopped_in_stage_2(recording):
    plan_approved(recording)
    recording.kill_during("s2-implement", *BUILD)
    return [RESUME]


def implementation_with_stage_2_left(recording):
    plan_approved(recording)
    recording.finish(*BUILD, "--stage", "1")
    return [BUILD]


def implementation_finished(recording):
    calculator(recording)
    recording.finish(*SMALL_TASK)
    return [VERIFY, HAND_OFF]


def final_verification_stopped(recording):
    implementation_finished(recording)
    recording.kill_during("cy-worker", *VERIFY)
    return [RESUME, HAND_OFF]


# A user's workflow

FLOW = """\
import uuid

async def triage(ctx, issue: str):
    token = await ctx.step("token", lambda: uuid.uuid4().hex)
    posted = await ctx.effect("post", lambda key: token)
    tests = await ctx.run("tests", "echo red; exit 1")
    first = await ctx.ask("first", f"Why: {issue}", provider="ann", returns=list[str])
    second = await ctx.ask("second", f"Is it {first.value}? {tests.value}", provider="bob")
    return [posted == token, tests.ok, first.value, second.value]
"""


def own_workflow_stopped(recording):
    recording.commit({"flow.py": FLOW})
    recording.answers({"first": say(["a retry"]), "second": say("Yes.")})
    recording.kill_during("second", "workflow", "flow.py:triage", "--arg", "issue=twice")
    return [RESUME]


SCENARIOS = {
    "review-stopped-in-analysis": partial(review_stopped_in, "bob-worker"),
    "review-stopped-in-voting": partial(review_stopped_in, "cy-worker-reverify-r1"),
    "review-with-a-cut-diff": review_with_a_cut_diff,
    "review-with-a-cut-diff-stopped": partial(review_with_a_cut_diff, job="ann-worker"),
    "review-by-an-analyser": review_by_an_analyser,
    "plan-stopped-in-its-vote": plan_stopped_in_its_vote,
    "plan-with-an-open-question": plan_with_an_open_question,
    "plan-approved": plan_approved,
    "implementation-stopped-in-executor": partial(implementation_stopped_in, "s1-implement"),
    "implementation-stopped-in-fix": partial(implementation_stopped_in, "s1-fix-1"),
    "implementation-stopped-in-review": partial(implementation_stopped_in, "s1-review-2"),
    "implementation-stopped-in-stage-2": implementation_stopped_in_stage_2,
    "implementation-with-stage-2-left": implementation_with_stage_2_left,
    "implementation-finished": implementation_finished,
    "final-verification-stopped": final_verification_stopped,
    "own-workflow-stopped": own_workflow_stopped,
}
