"""A lead that takes the steps itself."""

import json
import shlex
from pathlib import Path

from okstra.hosts.unfinished import describe_unfinished
from tests.panel import DOUBLE, report_of

TASK = "Why is checkout charged twice?"


def materialize(project, *flags):
    return project.okstra(
        "agent-prompt", "materialize", TASK, "--workers", "ann,bob:big", "--json", *flags
    )


def test_materialize_renders_what_run_renders(project, panel):
    panel.seat_three()

    by_hand = project.read(materialize(project).json["prompts"][0]["promptPath"])

    headers, _, body = by_hand.replace("-001", "-002").partition("\n\n")
    assert body == project.read(panel.run().rows["ann-worker"]["promptPath"]).partition("\n\n")[2]
    assert "**Result Path:** " in headers
    assert len(headers.splitlines()) == 7


def test_materialize_reads_a_task_as_run_does(project, panel):
    panel.seat("ann")

    made = project.okstra("agent-prompt", "materialize", "Why?\r\nHow?", "--workers=ann", "--json")

    assert b"Why?\nHow?" in Path(made.json["prompts"][0]["promptPath"]).read_bytes()


def test_materialize_quotes_its_next_command(project, panel):
    panel.seat("ann")
    (root := project.root / "my shop").mkdir()

    made = project.okstra(
        "agent-prompt", "materialize", TASK, "--workers=ann", "--project-root", root
    )

    _, _, *words = shlex.split(made.stdout.splitlines()[-1])
    assert project.okstra(*words).code == 0


def test_from_prompts_to_a_valid_run(project, panel):
    panel.seat("ann", DOUBLE | {"id": "F-7"})
    panel.seat("bob")
    made = materialize(project).json
    assert project.okstra("dispatch", made["jobsPath"], "--json").json["runId"] == made["runId"]
    state = Path(made["runDir"]) / "state"
    group = {
        "findingId": "F-001",
        "summary": DOUBLE["summary"],
        "originWorker": "ann-worker",
        "discoveredBy": {"ann-worker": {"itemId": "F-7"}},
        "sourceItems": [{"worker": "ann-worker", "itemId": "F-7"}],
    }
    workers = [{"workerId": "ann-worker"}, {"workerId": "bob-worker"}]
    groups = state / "convergence-groups-error-analysis-001.json"
    groups.write_text(json.dumps({"taskKey": "adhoc", "workers": workers, "groups": [group]}))
    assert (
        project.okstra("convergence", "seed", "--groups", groups, "--work-state", "work.json").code
        == 0
    )

    ballots = materialize(
        project, "--duty", "reverify", "--run", made["runId"], "--work-state", "work.json"
    )
    row = project.okstra("dispatch", ballots.json["jobsPath"], "--json").rows[
        "bob-worker-reverify-r1"
    ]

    assert "### F-001\n**Verdict**: AGREE" in project.read(row["resultPath"])
    assert "phase-5.5-convergence" in [event["phase"] for event in project.events("progress")]
    assert project.okstra("validate-run").code == 0
    assert materialize(project, "--run", made["runId"]).code == 2


def test_the_report_is_built_from_the_answers_and_the_votes(project, panel):
    panel.seat("ann", DOUBLE | {"id": "F-7"}, DOUBLE | {"id": "F-8", "summary": "Left out"})
    panel.seat("bob", DOUBLE | {"id": "B-1"})
    project.okstra("dispatch", materialize(project).json["jobsPath"])

    def build(bobs_item, *flags):
        found = {"ann-worker": {"itemId": "F-7"}, "bob-worker": {"itemId": bobs_item}}
        group = {"findingId": "F-001", "summary": "Twice", "originWorker": "ann-worker"}
        groups = [group | {"discoveredBy": found}]
        workers = [{"workerId": name} for name in found]
        project.write("g.json", json.dumps({"taskKey": "t", "workers": workers, "groups": groups}))
        work = ("--work-state", f"{bobs_item}.json")
        project.okstra("convergence", "seed", "--groups", "g.json", *work)
        project.okstra("convergence", "finalize", *work, "--output", "final.json")
        return project.okstra("build-report", "--state", "final.json", *flags)

    invented = build("B-9")
    assert (invented.code, project.okstra("show").code) == (2, 2)
    assert 'bob-worker has no finding with the id "B-9"' in invented.stderr

    summary = build("B-1", "--summary").json
    assert summary["verdict"].endswith("not in this report: F-8 of ann-worker.")
    assert (summary["findings"][0]["standing"], "needs" in summary) == ("confirmed", False)
    report = project.okstra("show", "--json").json
    assert (report["meta"]["task"], len(report["executionStatus"])) == (TASK, 2)
    assert report["findings"][0]["citations"][0]["verified"]
    assert project.okstra("validate-run").code == 0


def test_between_steps_the_run_is_unfinished_until_it_is_cancelled(project, panel):
    panel.seat_three()
    made = materialize(project).json
    project.okstra("dispatch", made["jobsPath"])

    assert "pending: the report" in describe_unfinished(str(project.root), [made["runId"]])
    assert made["runId"] in (project.home / ".okstra/active.jsonl").read_text()
    assert project.okstra("prune", "--older-than", "0s", "--json").json["runs"] == []

    project.okstra("cancel")
    assert (project.home / ".okstra/active.jsonl").read_text() == ""


def test_dispatch_refuses_a_job_that_differs_from_its_metadata(project, panel):
    panel.seat_three()
    ann, bob = materialize(project).json["prompts"]
    Path(ann["promptPath"]).write_text("Something else")

    jobs = [
        {"metaPath": ann["metaPath"]},
        {
            "workerId": "bob-worker",
            "promptPath": bob["promptPath"],
            "model": "small",
            "provider": "cy",
        },
    ]
    faults = project.dispatch(jobs).json["faults"]

    assert [(fault["key"], fault["found"], fault["expected"]) for fault in faults[1:]] == [
        ("provider", '"cy"', '"bob"'),
        ("modelExecutionValue", '"small"', '"big"'),
    ]
    assert (faults[0]["key"], panel.calls) == ("promptDigest", [])


def test_a_final_verification_prompt_stays_short(project, panel):
    panel.seat_three()
    flags = ["--type", "final-verification", "--lang", "ko", "--directive"]

    prompt = project.read(
        materialize(project, *flags, "Look.\n\n" * 40).json["prompts"][0]["promptPath"]
    )

    assert len([line for line in prompt.splitlines()[7:] if line.strip()]) <= 96
    assert prompt.count("## Run-specific directive") == 1
    assert materialize(project, *flags, "Look.\n" * 41).code == 2


def test_render_final_report_keeps_the_last_valid_data(project, panel):
    panel.seat_three()
    done = panel.run()
    data, valid = Path(done.json["reportDataPath"]), report_of(done)
    markdown = data.with_name(data.name.replace("data.json", "md"))
    rendered = markdown.read_text()
    markdown.unlink()
    assert project.okstra("render-final-report", data, "--format", "md").code == 0

    data.write_text(data.read_text().replace('"critical"', '"dire"'))
    refused = project.okstra("render-final-report", data)

    assert (refused.code, markdown.read_text()) == (2, rendered)
    assert 'findings[0].severity: found "dire"' in refused.stderr
    assert json.loads(project.read(str(data).replace("data.json", "last-valid.json"))) == valid
