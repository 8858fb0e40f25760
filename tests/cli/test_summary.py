"""`--summary` on the real commands: its size, its exit codes and its next command."""

import shlex

from tests.shop import MEND
from tests.support import job


def short(done):
    assert len(done.stdout.encode()) <= 2000
    assert done.stderr == ""
    return done.json


def run_next(project, summary, **options):
    program, *arguments = shlex.split(summary["next"])
    assert program == "okstra"
    return project.okstra(*arguments, **options)


def test_failures_are_grouped_and_next_runs_them_again(project):
    jobs = [job(f"w{n}", f"test -e ok || {{ echo 실패 {n} >&2; exit 3; }}") for n in range(12)]
    jobs += [job("fine", "true"), job("last", "true", dependsOn=["w0"])]

    done = project.dispatch(jobs, "--summary", defaults={"retries": 0})

    seen = short(done)
    assert (done.code, seen["status"], seen["counts"]["completed"]) == (1, "failed", 1)
    groups = [(group["reason"], group["count"]) for group in seen["failures"]]
    assert groups == [("exit-nonzero", 12), ("dependency-failed", 1)]
    assert "실패 0" in seen["failures"][0]["message"]
    for command, code in (("wait", 1), ("status", 0)):
        again = project.okstra(command, "--summary")
        assert (again.code, short(again)) == (code, seen)
    text = project.okstra("status").stdout
    assert "12 jobs, exit-nonzero: w0, w1" in text
    assert "… and 9 with other messages" in text
    project.write("ok", "")
    retried = run_next(project, seen)
    assert (retried.code, short(retried)["failures"]) == (0, [])
    assert run_next(project, retried.json).code == 0


def test_next_runs_for_the_longest_id_and_from_another_folder(project):
    key = "/".join(["한" * 42] * 5)
    project.dispatch([job("a", "true")], taskKey=key)

    asked = ["status", "--summary", "--project-root", project.root]
    seen = short(project.okstra(*asked, cwd=project.home))

    assert seen["runId"] == f"{key}/dispatch-001"
    assert run_next(project, seen, cwd=project.home).code == 0


def test_a_bad_batch_is_as_short(project):
    done = project.dispatch([job(f"w{n}", "true", tmeout=1) for n in range(300)], "--summary")

    assert done.code == 2
    assert len(done.stdout.encode()) <= 2000
    assert done.stderr.count("\n") == 1
    assert done.json["faults"][0]["job"] == "w0"
    assert done.json["omitted"]["faults"] > 0


def test_a_report_gives_its_verdict_and_findings(panel, project):
    panel.seat_three()

    seen = short(panel.run("--summary"))

    report = project.okstra("show", "--json").json
    assert seen["verdict"] == report["verdictCard"]["finalConclusion"]
    assert seen["findings"][0]["findingId"] == report["findings"][0]["findingId"]
    assert run_next(project, seen).code == 0


def test_a_receipt_gives_its_outcome_and_branch(shop, project):
    seen = short(shop.implement("--summary", implement=MEND))

    receipt = project.okstra("show", "--json").json["implementation"]
    assert (seen["outcome"], seen["branch"]) == (receipt["outcome"], receipt["branch"])
    assert seen["next"].startswith("okstra diff")
    assert run_next(project, seen).code == 0
