import json
import subprocess
import sys
from functools import partial

import pytest

from okstra.contracts import events as ev
from okstra.contracts.clarification import Clarification
from okstra.contracts.plan_gate import PlanVote
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.journal.file import Journal
from okstra.journal.project import reserve_run
from okstra.planning.approval import approval_status, approve, approved_plan, pin
from okstra.planning.approval_files import unchecked_edits_note
from okstra.planning.plan_files import read_plan
from okstra.planning.rules.example import example_report
from okstra.tasks.publishing import report_json
from okstra.util.errors import BadInput
from tests.review.report.samples import RENDERERS


class Saved:
    """The example plan, with its Markdown beside it."""

    def __init__(self, folder):
        self.folder = folder
        self.data, self.markdown = folder / "plan.data.json", folder / "plan.md"
        self.approve = partial(approve, self.markdown, option=None, accept_unverified=False)
        self.save()

    def save(self, *changes):
        report = example_report()
        for change in changes:
            change(report)
        self.data.write_text(report_json(report), "utf-8")
        self.markdown.write_text(RENDERERS["md"](report), "utf-8")

    def tick(self):
        edit(self.markdown, "approved: false", "approved: true")

    def files(self):
        return {path: path.read_bytes() for path in self.folder.glob("plan.*")}


@pytest.fixture
def plan(project):
    return Saved(project.root)


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def voted(*verdicts, declared="passed-with-dissent", causes=()):
    def change(report):
        gate = report.implementation_planning.plan_body_verification
        gate.gate_result, gate.gate_blocked_by = declared, list(causes)
        gate.plan_items[2].verdicts = [
            PlanVote(worker=member.worker_id, verdict=verdict)
            for member, verdict in zip(report.roster, verdicts, strict=False)
        ]

    return change


def asking(**keys):
    question = Clarification(id="C-001", question="Which key?", **keys)
    return lambda report: report.clarification_items.append(question)


def test_the_saved_example_is_rendered_pinned_and_approved(project, plan):
    plan.markdown.unlink()

    done = project.okstra("approve", "plan.data.json")

    assert done.code == 0
    assert "okstra implement --plan plan.md\n" in done.stdout
    front = "---\napproved: true\nimplementation-option: Request key\n---\n"
    assert project.read("plan.md").startswith(front)
    pinned = json.loads(project.read("plan.approval.json"))
    assert pinned["planDigest"] == approved_plan(plan.markdown).digest


@pytest.mark.parametrize(
    ("written", "flag", "chosen"),
    [
        ("", "", "Request key"),
        ("Time window", "", "Time window"),
        ("Time window", "Request key", "Request key"),
        ("", "time  WINDOW", "Time window"),
    ],
)
def test_the_option(project, plan, written, flag, chosen):
    edit(plan.markdown, "implementation-option:", f"implementation-option: {written}")

    done = project.okstra("approve", "plan.md", "--implementation-option", flag, "--json")

    assert done.json["implementationOption"] == approved_plan(plan.data).option.name == chosen


BLOCKED = {"declared": "blocked-by-disagreement", "causes": ["majority-disagree"]}
OBSTACLES = {
    "blocked": (lambda p: p.save(voted("DISAGREE(a)", "AGREE", **BLOCKED)), "P-Step-1.1 .* blocks"),
    "declared-too-healthy": (lambda p: p.save(voted("DISAGREE(a)", "AGREE")), "healthier"),
    "unverified": (lambda p: p.save(voted()), "--accept-unverified`\n  P-Step-1.1"),
    "open-question": (lambda p: p.save(asking()), "okstra answer .* C-001 TEXT"),
    "edited-step": (lambda p: edit(p.data, "Add a nullable", "Add a"), "subject has moved"),
    "edited-markdown": (lambda p: edit(p.markdown, "make migrate", "true"), "render-final-report"),
    "unknown-option": (
        lambda p: edit(p.markdown, "option:", "option: Time widow"),
        'Did you mean "Time window"',
    ),
    "misspelt-key": (lambda p: edit(p.markdown, "-option:", "-optoin:"), "plan.md, line 3"),
}


@pytest.mark.parametrize(("spoil", "why"), OBSTACLES.values(), ids=OBSTACLES)
def test_the_command_and_the_hand_meet_the_same_gate(plan, spoil, why):
    spoil(plan)
    before = plan.files()

    with pytest.raises(BadInput, match=why):
        plan.approve()
    assert plan.files() == before

    plan.tick()
    with pytest.raises(BadInput, match=why):
        approved_plan(plan.markdown)


def test_unverified_items_are_approved_only_on_request(project, plan):
    plan.save(voted("verification-error"))

    refused = project.okstra("approve", "plan.md", "--json")
    accepted = project.okstra("approve", "plan.md", "--json", "--accept-unverified")

    assert (refused.code, refused.json["ok"], "P-Step-1.1" in refused.stderr) == (2, False, True)
    assert (accepted.code, accepted.json["acceptedUnverified"]) == (0, ["P-Step-1.1"])
    assert approval_status(read_plan(plan.data)) == (True, None)


def test_a_run_that_is_still_open_is_not_approved(project, plan):
    layout = reserve_run(project.root, "shop", "implementation-planning")
    spec = WorkflowSpec(task_type=layout.task_type, task="Plan.", roster=[], project_name="shop")
    with Journal(layout) as journal:
        journal.append([ev.RunCreated(run_id=layout.run_id), ev.WorkflowStarted(inquiry=spec)])
    project.write(layout.report_data, project.read(plan.data))

    done = project.okstra("approve", layout.run_id)

    assert done.code == 2
    assert f"okstra resume {layout.run_id}" in done.stderr


def resave(path, change, encoding="utf-8"):
    path.write_bytes(change(path.read_text("utf-8")).encode(encoding))


def compact(text):
    return json.dumps(json.loads(text), sort_keys=True)


def from_windows(text):
    return text.replace("\n", " \r\n") + "\r\n"


AFTERWARDS = {
    "data-reformatted": (lambda p: resave(p.data, compact), None),
    "a-default-left-out": (lambda p: edit(p.data, '"dependsOn": [],', ""), None),
    "saved-on-windows": (lambda p: resave(p.markdown, from_windows, "utf-8-sig"), None),
    "own-key": (lambda p: edit(p.markdown, "approved: true", "by: Kim\napproved: 'Yes'"), None),
    "withdrawn": (lambda p: edit(p.markdown, "approved: true", "approved: no"), "not approved"),
    "markdown-deleted": (lambda p: p.markdown.unlink(), "not approved"),
    "markdown-edited": (lambda p: edit(p.markdown, "make migrate", "true"), "renders to"),
    "markdown-added-to": (lambda p: resave(p.markdown, lambda t: t + "Also X."), "Also X."),
    "check-edited": (lambda p: edit(p.data, '"make migrate"', '"true"'), "changed after"),
    "task-edited": (lambda p: edit(p.data, '"task": "', '"task": "Or not. '), "changed after"),
    "replanned-and-ticked": (lambda p: (p.save(asking(blocks="none")), p.tick()), "changed after"),
    "pin-damaged": (lambda p: (p.folder / "plan.approval.json").write_text("{"), "unreadable"),
}


@pytest.mark.parametrize(("change", "why"), AFTERWARDS.values(), ids=AFTERWARDS)
def test_what_an_approval_survives(plan, change, why):
    plan.approve()
    change(plan)

    approved, why_not = approval_status(read_plan(plan.markdown))

    assert (approved, why_not) == (True, None) if why is None else not approved and why in why_not


def test_an_approval_by_hand_is_pinned_at_its_first_use(plan):
    plan.tick()
    pin(approved_plan(plan.markdown))

    plan.save(asking(blocks="none"))
    plan.tick()

    with pytest.raises(BadInput, match="changed after its approval"):
        approved_plan(plan.markdown)


def test_markdown_of_another_release_is_not_compared(plan):
    plan.save(lambda report: setattr(report.meta, "okstra_version", "0.0.1"))
    edit(plan.markdown, "Option Candidates", "Options")

    assert "edits to its Markdown cannot be detected" in unchecked_edits_note(
        read_plan(plan.markdown)
    )
    assert plan.approve().plan_digest == approved_plan(plan.markdown).digest
    assert unchecked_edits_note(read_plan(plan.markdown)) is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_approving_keeps_how_the_file_was_saved(plan, encoding):
    resave(plan.markdown, lambda text: text.replace("\n", "\r\n"), encoding)
    before = plan.markdown.read_bytes().decode(encoding)

    plan.approve()

    after = before.replace("false", "true", 1).replace("option:", "option: Request key", 1)
    assert plan.markdown.read_bytes() == after.encode(encoding)


RENDERED_AGAIN = {
    "approved": (lambda p: None, True),
    "markdown-edited": (lambda p: edit(p.markdown, "make migrate", "true"), True),
    "withdrawn": (lambda p: edit(p.markdown, "approved: true", "approved: false"), False),
    "unreadable": (lambda p: edit(p.markdown, "approved: true", "approved: maybe"), False),
    "data-edited": (lambda p: edit(p.data, '"make migrate"', '"true"'), False),
    "no-pin": (lambda p: (p.folder / "plan.approval.json").unlink(), True),
}


@pytest.mark.parametrize(("change", "stays"), RENDERED_AGAIN.values(), ids=RENDERED_AGAIN)
def test_rendering_again_neither_loses_nor_invents_an_approval(project, plan, change, stays):
    plan.approve(option="Time window")
    change(plan)

    assert project.okstra("render-final-report", plan.data).code == 0

    front = ["true", " Time window"] if stays else ["false", ""]
    expected = "---\napproved: {}\nimplementation-option:{}\n---\n".format(*front)
    assert project.read("plan.md").startswith(expected)
    assert approval_status(read_plan(plan.data))[0] is stays


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        pytest.param(lambda p: None, True, id="unchanged"),
        pytest.param(lambda p: edit(p.data, '"task": "', '"task": "Or not. '), False, id="data"),
        pytest.param(lambda p: edit(p.markdown, "make migrate", "true"), False, id="markdown"),
        pytest.param(lambda p: (p.save(asking()), p.tick()), False, id="open-question"),
    ],
)
def test_rendering_again_keeps_only_a_valid_approval_by_hand(project, plan, change, stays):
    plan.tick()
    change(plan)

    assert project.okstra("render-final-report", plan.data).code == 0
    assert project.read("plan.md").startswith("---\napproved: true\n") is stays


def test_the_status_of_an_unapproved_plan_needs_no_renderer(plan):
    code = (
        "import sys, pathlib; from okstra.planning.approval import approval_status, read_plan;"
        "print(approval_status(read_plan(pathlib.Path(sys.argv[1])))[0],"
        "'okstra.render.markdown' in sys.modules)"
    )

    output = subprocess.check_output([sys.executable, "-c", code, plan.data], text=True)

    assert output == "False False\n"


def test_approving_another_option_says_what_the_steps_were_verified_for(project, plan):
    other = project.okstra("approve", "plan.md", "--implementation-option", "Time window")
    recommended = project.okstra("approve", "plan.md", "--implementation-option", "Request key")

    assert 'written and verified for "Request key"' in other.stderr
    assert (other.code, recommended.code, recommended.stderr) == (0, 0, "")
