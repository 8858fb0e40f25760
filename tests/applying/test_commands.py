"""`okstra diff` and `okstra apply` on real runs."""

import base64
import json
import os
import pty
from pathlib import Path

import pytest

import okstra as api
from tests.implementation.fixes import reviewed
from tests.shop import BROKEN, MEND, MENDED, receipt_of
from tests.support import job

pytestmark = pytest.mark.usefixtures("quick_writer")


def in_worktree(name, command):
    return job(name, command, worktree=True)


def test_an_implementation_is_shown_applied_and_still_handed_off(shop):
    okstra = shop.project.okstra
    shop.agent("ed", implement=MEND)
    flags = ("--executor", "ed", "--check", "sh tests/test_calc.sh")
    summary = okstra("run", "--type", "implementation", "Make add add.", *flags).stdout
    branch = shop.project.status().json["branch"]
    shop.project.dispatch([job("later", "true")])
    for setting in ("diff.noprefix=true", "color.ui=always", "diff.context=0", "diff.external=no"):
        shop.git("config", *setting.split("="))

    patch, applied = okstra("diff").stdout, okstra("apply")

    assert summary.splitlines()[-2:] == [
        "Next:   okstra diff",
        "        okstra apply",
    ]
    assert patch.endswith(f"--- a/calc.sh\n+++ b/calc.sh\n@@ -1 +1 @@\n-{BROKEN}+{MENDED}")
    assert (applied.code, shop.project.read("calc.sh")) == (0, MENDED)
    assert "  modified  calc.sh\n" in applied.stdout
    assert shop.git("for-each-ref", "--format=%(refname:short)").split() == ["main", branch]
    assert "is already applied" in okstra("apply").stdout
    assert okstra("diff").stdout == patch
    assert okstra("wait", "implementation-001").stdout.endswith("apply adhoc/implementation-001\n")
    assert "calc.sh | 2 +-" in okstra("diff", "--stat").stdout
    assert okstra("apply", "--merge", "--json").json["status"] == "merged"
    assert shop.close("final-verification", "--workers", "ed").code == 0
    assert shop.close("release-handoff").code == 0
    assert okstra("diff").stdout == okstra("diff", "release-handoff-001").stdout == patch


def test_a_change_is_found_and_applied_from_python(shop):
    shop.project.dispatch([in_worktree("w", MEND)])

    change = api.find_change(project_root=str(shop.project.root))
    result = api.apply_change(change)

    assert [file["path"] for file in change.files()] == ["calc.sh"]
    assert isinstance(result, api.ApplyResult)
    assert (result.status, shop.project.read("calc.sh")) == ("applied", MENDED)


def test_a_fix_of_uncommitted_work_is_found_after_a_later_review(shop):
    reviewed.review(shop, reviewed.ADD)
    reviewed.fix(shop, reviewed.FIX_ADD + reviewed.TEST_ADD)
    shop.project.write("calc.py", f"{reviewed.CALC}# Mine\n")
    reviewed.review(shop, reviewed.ADD)
    before = shop.users_own()["git"]

    as_commits, as_edits = shop.project.okstra("apply", "--merge"), shop.project.okstra("apply")

    assert (as_commits.code, "does not commit that for you" in as_commits.stderr) == (1, True)
    assert "  modified  calc.py\n  added     test_add.py\n" in as_edits.stdout
    assert shop.project.read("calc.py") == f"{reviewed.CALC}# Mine\n".replace("a - b", "a + b")
    assert shop.users_own()["git"] == before


def test_a_failed_run_needs_force_and_keeps_its_branches(shop):
    failed = shop.implement("--max-fixes", "0", implement="echo '# tried' >> calc.sh")
    before, branches = shop.users_own(), shop.git("branch")

    refused = shop.project.okstra("apply")

    assert (failed.json["outcome"], refused.code, shop.users_own()) == ("failed", 1, before)
    assert "has failed: stage 1" in refused.stderr
    assert "+# tried" in shop.project.okstra("diff").stdout
    assert shop.project.okstra("apply", "--force").code == 0
    assert shop.project.read("calc.sh") == f"{BROKEN}# tried\n"
    assert shop.git("branch") == branches


def test_an_unfinished_run_or_an_edited_receipt_needs_force(shop):
    data = Path(shop.implement(implement=MEND).json["reportDataPath"])
    data.write_text(data.read_text().replace("Make add add", "Anything"))
    edited = shop.project.okstra("apply", "--json")
    lines = shop.project.journal.read_text().splitlines(keepends=True)
    end = next(n for n, line in enumerate(lines) if json.loads(line)["event"] == "workflow.ended")
    shop.project.journal.write_text("".join(lines[:end]))

    unfinished = shop.project.okstra("apply", "--json")

    assert (edited.code, unfinished.code, shop.project.read("calc.sh")) == (1, 1, BROKEN)
    assert "is missing or was edited" in edited.json["error"]
    assert "is unfinished. `okstra resume" in unfinished.json["error"]
    assert shop.project.okstra("apply", "--force", "--json").json["removedBranches"] == []
    assert shop.project.read("calc.sh") == MENDED


def test_conditions_a_moved_branch_and_a_conflict_are_said(shop):
    receipt = receipt_of(shop.implement(implement="echo 'exit 0' > tests/test_calc.sh"))
    branch, stage = receipt["branch"], receipt["stages"][0]["branch"]
    later = shop.git("commit-tree", "-p", branch, "-m", "Later", "main^{tree}").strip()
    beside = shop.git("commit-tree", "-p", stage, "-m", "Unmerged", "main^{tree}").strip()
    shop.git("branch", "-f", branch, later)
    shop.git("branch", "-f", stage, beside)
    shop.project.write("tests/test_calc.sh", "mine\n")

    conflict = shop.project.okstra("apply", "--json")
    shop.git("checkout", "tests")
    applied = shop.project.okstra("apply")

    assert (conflict.code, conflict.json["conflicts"]) == (1, ["tests/test_calc.sh"])
    assert (receipt["outcome"], applied.code) == ("conditional", 0)
    assert f"Conditions:\n  - {receipt['conditions'][0]}" in applied.stdout
    assert f"{branch} has moved to {later[:10]}" in applied.stdout
    assert shop.project.read("tests/test_calc.sh") == "exit 0\n"
    assert shop.git("rev-parse", stage).strip() == beside


def test_a_stage_branch_stays_while_its_worktree_has_work(shop):
    done = shop.implement(implement=MEND)
    [stage] = receipt_of(done)["stages"]
    [task] = json.loads((shop.project.home / ".okstra/worktrees/registry.json").read_text())[
        "tasks"
    ]
    folder = Path(f"{task['place']['folder']}-s1")
    shop.git("worktree", "add", "-q", str(folder), stage["branch"])
    (folder / "draft").write_text("mine")

    kept = shop.project.okstra("apply", "--json").json
    (folder / "draft").unlink()
    removed = shop.project.okstra("apply", "--json").json

    assert "holds unsaved work" in kept["notes"][0]
    assert (kept["removedBranches"], removed["removedBranches"]) == ([], [stage["branch"]])
    assert shop.worktrees() == []


def test_a_batchs_job_is_meant_if_it_is_the_only_one_with_a_change(shop):
    okstra = shop.project.okstra
    assert "no run in" in okstra("diff").stderr
    shop.project.dispatch([in_worktree("a", "echo a > a"), in_worktree("idle", "true")])
    only = okstra("diff", "--json").json
    shop.project.dispatch([in_worktree("b", "echo b > b"), in_worktree("c", "echo c > c")])

    ambiguous = okstra("apply")

    assert only["files"] == [{"path": "a", "oldPath": None, "added": 1, "removed": 0}]
    assert (ambiguous.code, "have a change: b, c" in ambiguous.stderr) == (2, True)
    assert okstra("apply", "--worker", "c", "--json").json["files"] == [
        {"path": "c", "kind": "added"}
    ]


def test_a_patch_is_exact_in_a_pipe_and_harmless_on_a_terminal(shop):
    shop.project.dispatch([in_worktree("a", r"printf '\033[2Jcaf\351\rx\n' > a")])
    ours, theirs = pty.openpty()
    with (shop.project.home / "patch").open("wb") as file:
        shop.project.okstra("diff", stdout=file)
    shop.project.okstra("diff", stdout=theirs)
    os.close(theirs)
    shown, patch = os.read(ours, 4096), (shop.project.home / "patch").read_bytes()
    os.close(ours)

    assert patch.endswith(b"+\x1b[2Jcaf\xe9\rx\n")
    assert rb"+\x1b[2Jcaf\xe9\rx" in shown
    assert base64.b64decode(shop.project.okstra("diff", "--json").json["patchBase64"]) == patch
