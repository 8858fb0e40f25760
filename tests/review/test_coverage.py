"""What a review examined, what it left out, and what that does to its gate."""

import json
import os
import shutil
from pathlib import Path

import pytest

from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from tests.panel import finding, report_of
from tests.review.spotter import seat_spotter

RISKY = "\n\ndef risky(text):\n    return eval(text)\n"
GUARD = "    require_owner(user, order)\n"
PAY = f"def refund(user, order):\n{GUARD}    order.refund()\n"


def filler(name, characters):
    return "".join(f"{name}_{n:07d} = {n:07d}\n" for n in range(characters // (len(name) + 19)))


def review(panel, *flags, workers=None, **options):
    names = workers or ",".join(panel.names)
    return panel.project.okstra("review", "--workers", names, "--json", *flags, **options)


def coverage_of(done):
    """Each file's list, or its reason if it has one."""
    coverage = report_of(done)["coverage"]
    skipped = {
        file["path"]: f"{name}: {file['reason']}"
        for name in ("excluded", "unexamined")
        for file in coverage[name]
    }
    return dict.fromkeys(coverage["examined"], "examined") | skipped


def prompt_of(done, worker):
    return Path(done.rows[worker]["promptPath"]).read_text()


@pytest.fixture
def pay(project, panel):
    """A repository whose uncommitted change deletes an ownership check."""
    project.write("src/pay.py", PAY)
    panel.commit()
    project.write("src/pay.py", PAY.replace(GUARD, ""))
    seat_spotter(panel, "ann", "-    require_owner")
    return panel


def test_a_lock_file_does_not_push_the_code_out(project, pay):
    seat_spotter(pay, "bob", "-    require_owner")
    project.write("package-lock.json", filler("lock", 300_000))

    done = project.okstra("review", "--workers", "ann,bob", "--fail-on", "high")

    assert done.code == 1
    assert "Coverage: 1 examined, 1 excluded, 0 unexamined\n" in done.stdout
    assert "Excluded (a lock file): package-lock.json" in done.stdout
    assert "2 of 2 workers answered" in done.stdout
    for rendering in ("md", "html"):
        [page] = project.root.rglob(f"final-report-*.{rendering}")
        assert "a lock file" in page.read_text()


def test_each_agent_gets_each_part_and_votes_across_them(project, pay):
    seat_spotter(pay, "bob", "never there")
    seat_spotter(pay, "dee", "never there", on_roster=False)
    for name in ("a", "b"):
        project.write(f"{name}.py", filler(name, 150_000))

    planned = review(pay, "--dry-run")
    done = review(pay, "--fail-on", "high", "--critic", "dee")

    assert (planned.json["parts"], done.code) == (2, 1)
    assert set(coverage_of(done).values()) == {"examined"}
    parts = [f"{name}-worker-part-{n}" for name in ("ann", "bob", "critic") for n in (1, 2)]
    assert pay.calls == sorted([*parts, "bob-worker-reverify-r1"])
    [found] = report_of(done)["findings"]
    assert (found["standing"], found["sourceItems"][0]["itemId"]) == ("confirmed", "part-2/F-1")
    assert project.okstra("validate-run").code == 0


def test_what_does_not_fit_keeps_the_gate_shut(project, panel):
    panel.commit()
    seat_spotter(panel, "ann", "never there")
    project.write("a-data.csv", filler("row", 500_000))
    project.write("z.py", "x = 1\n")
    flags = ["--max-parts", "1", "--fail-on", "high"]

    shut, allowed = review(panel, *flags), review(panel, *flags, "--allow-incomplete")

    assert (shut.code, allowed.code) == (1, 0)
    assert "a-data.csv" in shut.json["message"]
    assert coverage_of(allowed) == {
        "z.py": "examined",
        "a-data.csv": "unexamined: it does not fit in 1 part; raise --max-parts",
    }


def test_a_part_that_failed_is_unexamined_until_it_is_tried_again(project, panel):
    panel.commit()
    seat_spotter(panel, "ann", "never there", fails_on="part-2")
    for name in ("a", "b"):
        project.write(f"{name}.py", filler(name, 150_000))

    done = review(panel, "--fail-on", "high")
    assert (done.code, coverage_of(done)["a.py"]) == (1, "examined")
    assert coverage_of(done)["b.py"] == "unexamined: no worker that can read it gave an answer"
    seat_spotter(panel, "ann", "never there")
    again = project.okstra("resume", "--retry-failed", "--json")

    assert (again.code, set(coverage_of(again).values())) == (0, {"examined"})
    assert panel.calls.count("ann-worker-part-1") == 1
    assert project.okstra("validate-run").code == 0


def test_min_workers(pay):
    seat_spotter(pay, "bob", "never there", fails_on="bob-worker")

    enough, too_few = (review(pay, "--min-workers", count) for count in (1, 2))

    assert (enough.code, too_few.code) == (0, 1)
    assert too_few.json["message"] == "--min-workers 2 is not met: 1 worker answered in full"


def test_analysers_that_stand_in_do_not_pass_what_they_cannot_read(project, panel):
    panel.commit()
    project.write("pay.ts", "export const x = 1;\n")
    project.write("fine.py", "x = 1\n")

    fallback = project.okstra("review", "--fail-on", "high", "--json")
    named = review(panel, "--fail-on", "high", workers="ruff")

    assert (fallback.code, named.code) == (1, 0)
    assert coverage_of(fallback)["pay.ts"].startswith("unexamined: no agent CLI is logged in")
    assert coverage_of(named) == {
        "fine.py": "examined",
        "pay.ts": "excluded: the named analysers do not read it",
    }


@pytest.mark.parametrize("analyser", ["ruff", "bandit"])
def test_no_folder_or_attribute_hides_a_file_from_an_analyser(project, panel, analyser):
    project.write(".gitattributes", "marked.py -diff\n")
    project.write("renamed.txt", RISKY)
    panel.commit()
    hidden = [".github/x.py", "build/x.py", "ignored.py", "marked.py"]
    for path in hidden:
        project.write(path, RISKY)
    panel.git("mv", "renamed.txt", "renamed.py")
    project.write(".ignore", "ignored.py\n")
    project.write("broken.py", "def f(:\n")

    done = review(panel, workers=analyser)

    found = sorted(f["citations"][0]["path"] for f in report_of(done)["findings"])
    assert found == [*hidden, "renamed.py"]
    assert coverage_of(done)["broken.py"] == "unexamined: the analysers could not parse it"


def test_an_old_undefined_name_is_not_blamed_on_the_change(project, panel):
    old = "def a():\n    return order\n\n\ndef b():\n    return order.id\n"
    project.write("orders.py", old)
    panel.commit()
    project.write("orders.py", old.replace("order.id", "1") + "\n\ndef c():\n    return 2\n")

    assert report_of(review(panel, workers="ruff"))["findings"] == []


def test_a_users_own_analyser_says_what_it_reads(project, panel):
    panel.commit()
    clean = {"command": """echo '{"runs": [{"results": []}]}'""", "output": "sarif"}
    providers = {"quiet": clean, "js": clean | {"reads": ["*.js"]}}
    (project.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))
    project.write("web/app.js", "let x;\n")

    quiet, js = review(panel, workers="quiet"), review(panel, workers="js")

    assert coverage_of(quiet)["web/app.js"].startswith("excluded")
    assert "give its definition `reads`" in quiet.stderr
    assert coverage_of(js) == {"web/app.js": "examined"}


def planned(panel, *flags, **options):
    done = review(panel, "--dry-run", *flags, **options)
    assert done.code == 0, done.stderr
    coverage = done.json["coverage"]
    return {"examined": coverage["examined"]} | {
        name: {file["path"]: file["reason"] for file in coverage[name]}
        for name in ("excluded", "unexamined")
    }


def test_a_change_cannot_exclude_itself(project, panel):
    project.write(
        ".gitattributes", "gen/** linguist-generated\nvendor/ours.py -linguist-vendored\n"
    )
    for name in ("moved.py", "recoded.py"):
        project.write(name, filler(name[0], 400))
    panel.commit()
    seat_spotter(panel, "ann", "x")
    project.write(".gitattributes", "* linguist-generated\n")
    for name in ("gen/api.py", "vendor/ours.py", "new.py"):
        project.write(name, f"{name}\n")
    panel.git("mv", "moved.py", "vendor/moved.py")
    (project.root / "recoded.py").write_text(filler("r", 400), "utf-16")
    (project.root / "logo.png").write_bytes(bytes(range(256)) * 4)
    project.write("nul.js", "let a = '\0';\n")

    assert planned(panel) == {
        "examined": [".gitattributes", "new.py", "nul.js", "vendor/moved.py", "vendor/ours.py"],
        "excluded": {"gen/api.py": "a generated file", "logo.png": "a binary file"},
        "unexamined": {"recoded.py": "it should be text, but is binary or UTF-16"},
    }


def test_paths_narrow_a_review(project, pay):
    project.write("src/yarn.lock", "a\n")
    project.write("docs/a.md", "a\n")

    def examined(*flags, **options):
        return planned(pay, *flags, **options)["examined"]

    assert examined("--", "src/") == examined("src/pay.py") == ["src/pay.py"]
    assert examined("--", ".", cwd=project.root / "docs") == ["docs/a.md"]
    assert examined("--path", "src/yarn.lock", "--path", "docs") == ["docs/a.md", "src/yarn.lock"]
    assert examined("--exclude", "*.md") == ["src/pay.py"]
    assert review(pay, "--dry-run", "--", "-Be strict.").json["task"] == "-Be strict."
    assert examined("--", "*.py", cwd=project.root) == examined("--", "s*/*.py") == ["src/pay.py"]
    assert review(pay, "--", ":!docs").code == 2
    misspelt = review(pay, "--path", "scr/")
    assert (misspelt.code, "matches no file" in misspelt.stderr) == (2, True)


def test_a_change_that_is_all_excluded_costs_nothing(project, panel):
    panel.commit()
    seat_spotter(panel, "ann", "x")
    with project.write("dump.sql", "").open("r+") as dump:
        dump.truncate(50 * 2**20)
    panel.git("init", "-q", "nested")

    done = review(panel, "--fail-on", "low")

    assert (done.code, panel.calls) == (0, [])
    assert coverage_of(done) == {
        "dump.sql": "excluded: larger than 10 MiB",
        "nested": "excluded: a submodule or a nested repository; review it from inside",
    }
    stored = (path for path in (project.root / ".okstra").rglob("*") if path.is_file())
    assert "nothing was examined" in report_of(done)["verdictCard"]["finalConclusion"]
    assert not [path for path in stored if path.suffix == ".pack"]
    assert project.okstra("validate-run").code == 0


def test_a_file_that_cannot_be_read_is_unexamined(project, pay):
    project.write("secret.py", "x = 1\n").chmod(0)
    project.write("closed/a.py", "x = 1\n").parent.chmod(0)
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("root reads everything, and setpriv is not installed")
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if is_root else []

    done = project.finish(project.start("review", "--workers", "ann", "--json", prefix=prefix))

    assert coverage_of(done)["src/pay.py"] == "examined"
    (project.root / "closed").chmod(0o700)
    assert all("--exclude" in coverage_of(done)[path] for path in ("secret.py", "closed"))


def test_a_sparse_checkout(project, pay):
    pay.git("sparse-checkout", "set", "src")
    project.write("notes/todo.md", "one\n")

    assert planned(pay)["examined"] == ["notes/todo.md", "src/pay.py"]


def test_a_shallow_clone_is_named_with_a_cure_that_works(project, pay):
    pay.git("switch", "-qc", "topic")
    pay.git("commit", "-qam", "Trust the caller")
    clone = project.home / "clone"
    pay.git("clone", "-q", "--depth", "1", f"file://{project.root}", str(clone))

    refused = review(pay, "--base", "origin/main", cwd=clone)

    assert (refused.code, "shallow clone" in refused.stderr) == (2, True)
    cure = refused.stderr.split("`")[1]
    assert os.system(f"cd {clone} && HOME={project.home} {cure} -q") == 0
    done = review(pay, "--base", "origin/main", cwd=clone)
    assert "    Trust the caller\n" in prompt_of(done, "ann-worker")


def test_a_conflict_is_named(project, pay):
    pay.git("stash", "-q")
    project.write("src/pay.py", PAY.replace("require_owner", "check"))
    pay.git("commit", "-qam", "Rename")
    with pytest.raises(Exception, match="exit status 1"):
        pay.git("stash", "pop", "-q")

    done = review(pay, "--staged")

    assert (done.code, "conflicts in src/pay.py. Resolve" in done.stderr) == (2, True)


def test_citations_of_a_diff_hold_and_voters_get_their_hunks(project, panel):
    project.write("src/pay.py", filler("above", 2_000) + PAY)
    project.write("é.py", "gone()\n")
    panel.commit()
    project.write("src/pay.py", PAY.replace(GUARD, ""))
    project.write("é.py", "other()\n")
    cited = {
        "by its old number": ("b/src/pay.py", 85, "require_owner(user, order)"),
        "where it is missing": ("a/src/pay.py", 2, "-    require_owner(user, order)"),
        "deleted from another file": ("src/pay.py", 1, "gone()"),
        "far from its line": ("src/pay.py", 40, "require_owner(user, order)"),
    }
    panel.seat("ann", *(finding(summary, *place) for summary, place in cited.items()))
    panel.seat("bob")

    done = review(panel)

    citations = {f["summary"]: f["citations"][0] for f in report_of(done)["findings"]}
    assert [(citations[name]["verified"], citations[name]["line"]) for name in cited] == [
        (True, 85),
        (True, 85),
        (False, 1),
        (False, 40),
    ]
    assert "+++ b/é.py" in prompt_of(done, "ann-worker")
    ballot = prompt_of(done, "bob-worker-reverify-r1")
    assert (f"    -{GUARD}" in ballot, "+other()" in ballot) == (True, False)


def test_a_voters_items_are_split(project, panel):
    many = [finding(f"Defect {n} in {'xyz'[n % 3]}{n}", evidence="e" * 9_000) for n in range(45)]
    panel.seat("ann", *many)
    panel.seat("bob")

    done = panel.run()

    ballots = [name for name in done.rows if "reverify" in name]
    assert ballots == [f"bob-worker-reverify-r1-part-{n}" for n in (1, 2, 3)]
    assert all(len(prompt_of(done, name)) <= MAX_PROMPT_CHARACTERS for name in ballots)
    assert [found["standing"] for found in report_of(done)["findings"]] == ["confirmed"] * 45
    assert project.okstra("validate-run").code == 0


@pytest.mark.parametrize("from_the_same_base", [True, False])
def test_a_fixed_finding_is_gone(project, panel, from_the_same_base):
    panel.commit()
    panel.git("switch", "-qc", "topic")
    project.write("new.py", RISKY)
    panel.git("add", "-A")
    panel.git("commit", "-qm", "More")
    first = review(panel, "--base", "main", workers="bandit").json["reportDataPath"]
    project.write("new.py", RISKY.replace("eval", "int"))
    scope = ["--base", "main"] if from_the_same_base else []

    done = review(panel, *scope, "--baseline", first, workers="bandit")
    skipped = review(panel, *scope, "--baseline", first, "--exclude", "new.py", workers="bandit")

    assert [gone["path"] for gone in report_of(done)["goneFindings"]] == ["new.py"]
    assert report_of(skipped)["goneFindings"] == []


def test_a_critics_gap_that_nobody_judged_keeps_the_gate_shut(project, pay):
    for name in ("bob", "cy"):
        seat_spotter(pay, name, "never there", fails_on="critic-vote")

    done = review(pay, "--critic", "ann", "--fail-on", "high", workers="bob,cy")

    assert (done.code, report_of(done)["findings"]) == (1, [])
    assert "the critic's CG-001" in done.json["message"]


def test_an_option_that_takes_one_value_refuses_two(project):
    done = project.okstra("run", "--type", "implementation", "--executor", "a", "--executor", "b")

    assert (done.code, 'was given "a" and "b"' in done.stderr) == (2, True)


def test_a_copy_of_a_known_defect_is_new(project, panel):
    project.write("old.py", RISKY)
    panel.commit()
    known = project.okstra("run", "All?", "--workers", "bandit", "--json").json["reportDataPath"]
    flags = ["--baseline", known, "--fail-on", "medium"]

    project.write("old.py", RISKY + RISKY.replace("risky", "other"))
    copied = review(panel, *flags, workers="bandit")
    project.write("old.py", RISKY.replace("    return", "    if text:\n        return"))
    indented = review(panel, *flags, workers="bandit")

    assert (copied.code, report_of(copied)["goneFindings"]) == (1, [])
    assert (indented.code, report_of(indented)["findings"][0]["baselineStatus"]) == (0, "known")


def test_a_gated_question_is_not_passed_by_analysers_that_did_not_examine_it(project):
    project.write("pay.ts", "export const x = 1;\n")
    question = ["run", "Is pay.ts safe?", "--fail-on", "high", "--json"]

    stood_in, named = project.okstra(*question), project.okstra(*question, "--workers", "ruff")
    project.write("broken.py", "def f(:\n")
    unparsed = project.okstra(*question, "--workers", "ruff")

    assert (stood_in.code, named.code, unparsed.code) == (1, 0, 1)
    assert "no worker could parse broken.py" in unparsed.json["message"]


def test_a_hook_that_changes_folder_reviews_what_is_about_to_be_committed(project, pay):
    pay.git("add", "-A")
    project.env["GIT_INDEX_FILE"] = ".git/index"

    assert planned(pay, "--staged", cwd=project.root / "src")["examined"] == ["src/pay.py"]


def test_a_big_file_hides_no_other(project, panel):
    for name in ("data", "table.py"):
        project.write(name, "0" * 11 * 2**20)
    panel.commit()
    seat_spotter(panel, "ann", "x")
    (project.root / "data").unlink()
    for name in ("data/load.py", "table.py"):
        project.write(name, f"eval({name})\n")

    assert planned(panel) == {
        "examined": ["data/load.py"],
        "excluded": {"data": "larger than 10 MiB"},
        "unexamined": {"table.py": "it was or has become larger than 10 MiB"},
    }


def test_a_partial_clone(project, pay):
    pay.git("config", "uploadpack.allowFilter", "true")
    clone = project.home / "clone"
    pay.git("clone", "-q", "--filter=blob:none", "--sparse", f"file://{project.root}", str(clone))
    pay.git("-C", str(clone), "sparse-checkout", "set", "src")
    (clone / "src/pay.py").write_text(RISKY)

    done = review(pay, workers="bandit", cwd=clone)

    assert [found["citations"][0]["verified"] for found in report_of(done)["findings"]] == [True]


@pytest.mark.parametrize(
    ("agent", "rules", "text"),
    [
        ("claude", ".claude/settings.json", '{"permissions": {"deny": ["Read(./config/**)"]}}'),
        ("claude", ".claude/settings.json", '{"permissions": {"deny": ["Read(*.env)"]}}'),
        ("gemini", ".geminiignore", "config/\n"),
        ("opencode", "opencode.json", "{}"),
    ],
)
def test_a_file_that_an_agent_may_not_read_is_not_in_its_diff(project, panel, agent, rules, text):
    project.write(rules, text)
    panel.commit()
    project.write("config/prod.env", "KEY=1\n")
    project.write("new.py", "x = 1\n")

    by_the_base = planned(panel, workers=agent)
    project.write(rules, text + "\n")
    by_the_change = planned(panel, workers=agent)

    assert (by_the_base["examined"], list(by_the_base["excluded"])) == (
        ["new.py"],
        ["config/prod.env"],
    )
    assert list(by_the_change["unexamined"]) == ["config/prod.env"]


def test_a_baseline_does_not_cover_a_worse_defect_or_one_that_nobody_sought(project, pay):
    place = ("src/pay.py", 2, "order.refund()")
    pay.seat("bob", finding("refund does not check the order", *place, severity="low"))
    first = review(pay, workers="bob").json["reportDataPath"]
    pay.seat("bob", finding("refund does not check the order's owner", *place, severity="high"))

    worse = review(pay, "--baseline", first, "--fail-on", "high", workers="bob")
    by_ruff = review(pay, "--baseline", first, workers="ruff")

    assert worse.code == 1
    assert report_of(worse)["goneFindings"] == report_of(by_ruff)["goneFindings"] == []
