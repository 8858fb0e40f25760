"""`okstra post` and `review --post`, against forges that enforce their rules."""

import signal
import threading

import pytest

from tests.forge.conftest import CENTS, INJECTION, OUTSIDE, REFUNDS
from tests.panel import finding
from tests.support import wait_until
from tests.tools.mock_forge import TOKEN, HangUp, MockGitHub, Refusal

BOTH = [("shop/refunds.py", 5), ("shop/refunds.py", 11)]


def test_a_review_is_posted_once(hosted):
    forge, project = hosted.forge, hosted.project
    for number in range(3):
        forge.add(f"Remark {number}", author="somebody")
    hosted.reviewed(CENTS, INJECTION, OUTSIDE)

    preview = hosted.post("--dry-run").json
    assert forge.writes == []
    first = hosted.post().json
    written = len(forge.writes)
    second = project.okstra("post")

    assert hosted.places == BOTH
    assert (first["inline"], first["inSummary"]) == (["F-001", "F-002"], ["F-003"])
    assert [c["body"] for c in preview["comments"]] == [note.body for note in forge.inline]
    assert preview["summaryBody"] == forge.summary
    assert "**3 confirmed findings** in 3 examined files." in forge.summary
    assert "#### F-003 total keeps discounts" in forge.summary
    assert "Cost: " in forge.summary
    assert (second.code, len(forge.writes)) == (0, written)
    assert second.stdout.startswith("Nothing new to post of review/error-analysis-001")
    assert project.okstra("validate-run", "--json").json["failures"] == []
    files = [*project.root.rglob("*"), *project.home.rglob("*")]
    assert not [path for path in files if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_the_next_job_repeats_nothing_and_notes_what_the_code_has_fixed(github):
    silent = finding("credit may fail unnoticed", "shop/refunds.py", 6, "gateway.credit(")
    github.reviewed(CENTS, INJECTION, silent, OUTSIDE, post=True)
    mended = REFUNDS.replace("order.total * 100", "order.total")
    github.push({"shop/refunds.py": mended.replace("\n\n\n", "\n\nimport math\n" + "\n" * 12, 1)})
    github.clone_anew("--depth=1")
    reworded = finding("Anybody can run their own query", "shop/refunds.py", 22, "SELECT * FROM")
    new = finding("math is never used", "shop/refunds.py", 3, "import math", severity="low")

    posted = github.reviewed(reworded, new, post=True).json["posted"]

    assert github.places == sorted([*BOTH, ("shop/refunds.py", 6), ("shop/refunds.py", 3)])
    assert (posted["fixed"], posted["summary"]) == ([CENTS["summary"]], "updated")
    unresolved = github.forge.summary.partition("not shown to be fixed")[2]
    assert silent["summary"] in unresolved
    assert OUTSIDE["summary"] in unresolved
    assert github.post().json["summary"] == "unchanged"


def test_markers_of_another_account_count_for_nothing(github):
    forge = github.forge
    forge.account, forge.is_an_app = "other-app[bot]", True
    github.reviewed(CENTS, post=True)
    theirs = [note.body for note in forge.notes]
    forge.account = "github-actions[bot]"

    assert github.post().json["summary"] == "created"
    assert github.post().json["summary"] == "unchanged"

    assert github.places == [("shop/refunds.py", 5)]
    assert [note.body for note in forge.notes[:2]] == theirs


def test_a_server_with_few_endpoints_and_sparse_objects_gets_each_comment_once(hosted):
    forge, answer = hosted.forge, hosted.forge.answer
    optional = {"user", "author", "ref", "repo", "source_branch", "target_branch", "diff_refs"}

    def sparse(value):
        if isinstance(value, dict):
            return {key: sparse(each) for key, each in value.items() if key not in optional}
        return list(map(sparse, value)) if isinstance(value, list) else value

    forge.answer = lambda request: sparse(answer(request))
    forge.on("graphql|GET .*/(user|diffs|notes)$", Refusal(404, "Not Found"), times=999)

    first = hosted.reviewed(CENTS, INJECTION, post=True)
    written = len(forge.writes)
    hosted.clone_anew()
    hosted.reviewed(CENTS, INJECTION, post=True)

    assert "the token's account is unknown" in first.stderr
    assert (hosted.places, len(forge.notes)) == (BOTH, 3)
    assert "POST" not in [request.method for request in forge.writes[written:]]


def test_an_app_that_cannot_learn_its_name_trusts_no_person_and_repeats_nothing(github):
    forge = github.forge
    github.reviewed(CENTS, post=True)
    forge.account, forge.is_an_app = "acme-ci[bot]", True
    forge.on("graphql", Refusal(404, "Not Found"), times=999)

    assert [github.post().json["summary"] for _ in range(2)] == ["created", "unchanged"]
    assert (github.places, len(forge.notes)) == ([("shop/refunds.py", 5)], 4)


def test_a_dismissal_counts_once_it_is_on_the_base(hosted):
    hosted.reviewed(CENTS)
    hosted.project.okstra("dismiss", "F-001", "--reason", "It is in euros")
    hosted.git("checkout", "-q", "main")
    hosted.git("add", "-f", ".okstra/dismissed.json")
    hosted.git("commit", "-qm", "Dismiss")
    hosted.git("push", "-q", "origin", "main")
    hosted.forge.pushed()
    hosted.clone_anew("--depth=1")

    done = hosted.review("--pr", 12, "--post", "--fail-on", "high")

    assert (done.code, hosted.places) == (0, [])


def test_what_is_dismissed_between_the_review_and_the_post_is_not_posted(github):
    github.reviewed(CENTS, INJECTION)
    github.project.okstra("dismiss", "F-002", "--reason", "It is in euros")

    assert github.post().json["inline"] == ["F-001"]


def test_a_write_whose_answer_is_lost_is_not_repeated(hosted, waits):
    forge = hosted.forge
    forge.on(forge.inline_write, HangUp())
    forge.on(forge.inline_write, HangUp(), after=True)
    forge.on(forge.summary_write, Refusal(502, "Bad Gateway"), after=True)

    hosted.reviewed(CENTS, INJECTION, post=True)

    assert (hosted.places, len(forge.notes), waits[:2]) == (BOTH, 3, [1, 2])
    assert "DELETE" not in [request.method for request in forge.writes]


def test_a_comment_that_the_forge_does_not_list_as_ours_is_not_sent_again(github, waits):
    forge = github.forge
    forge.on("POST", lambda: setattr(forge.notes[-1], "author", "somebody"), after=True)
    github.reviewed(CENTS)

    done = github.post()

    assert (done.code, len(forge.writes)) == (1, 1)
    assert "did not list it as one by okstra-bot" in done.json["error"]


def test_a_refused_comment_goes_into_the_summary_and_the_others_stand(hosted):
    forge = hosted.forge
    hunks = forge.hunks
    forge.hunks = lambda path: [hunk[:8] for hunk in hunks(path)]

    done = hosted.reviewed(CENTS, INJECTION, post=True)

    assert hosted.places == [("shop/refunds.py", 5)]
    assert "SQL injection in lookup\n\nAt shop/refunds.py:11" in forge.summary
    assert "goes into the summary" in done.stderr
    assert hosted.project.okstra("validate-run", "--json").json["failures"] == []
    assert hosted.post().json["summary"] == "unchanged"


def test_rate_limits_are_waited_for_within_bounds(github, waits):
    forge = github.forge
    github.reviewed(CENTS)
    forge.on("GET .*/files", Refusal(429, "Slow down", {"Retry-After": 7}))
    forge.on(forge.inline_write, Refusal(403, "You have exceeded a secondary rate limit"))
    forge.on(forge.summary_write, Refusal(403, "Slow down", {"Retry-After": 3600}))

    stopped = github.post()

    assert (stopped.code, waits) == (1, [7, 60])
    assert "for another 3,600 s" in stopped.json["error"]
    assert github.post().json["alreadyPosted"] == ["F-001"]


def test_a_failed_post_fails_the_review_and_a_resume_makes_it(github):
    github.forge.may_write = False
    github.seat(CENTS)

    failed = github.review("--post", "--json")
    github.forge.may_write, calls = True, github.panel.calls
    resumed = github.project.okstra("resume")

    assert failed.code == 1
    assert f"{github.forge.token_variable} lacks a permission" in failed.json["message"]
    assert "reportDataPath" in failed.json
    assert (resumed.code, github.panel.calls) == (0, calls)
    assert "1 new inline comment: F-001" in resumed.stdout
    assert github.project.okstra("validate-run", "--json").json["failures"] == []


def test_the_gate_keeps_its_exit_code(github):
    github.seat(CENTS)

    done = github.review("--pr", 12, "--post", "--fail-on", "high", "--json")

    assert (done.code, done.json["posted"]["inline"]) == (1, ["F-001"])


def test_what_cannot_be_posted_costs_no_worker(github):
    github.seat(CENTS)
    env = github.project.env

    def refusal(*flags):
        done = github.review("--post", *flags)
        assert (done.code, github.panel.calls) == (2, [])
        return done.stderr

    assert "Check the number" in refusal("--pr", 13)
    env["GITHUB_TOKEN"] = "a-token-that-has-expired"
    assert "Bad credentials: [redacted]). The token from GITHUB_TOKEN is wrong" in refusal()
    del env["GITHUB_TOKEN"]
    assert "there is no token" in refusal()
    env["GITHUB_TOKEN"] = TOKEN
    github.project.write("NOTES.md", "Edited.\n")
    assert "uncommitted work" in refusal()
    assert "uncommitted work" in refusal("--base", "main")
    github.git("commit", "-qam", "Not pushed")
    assert "but the head of pull request #12 is" in refusal("--base", "main")


def test_a_report_of_other_code_than_the_head_is_refused(github):
    github.reviewed(CENTS)
    github.project.write("NOTES.md", "Edited.\n")
    github.review()
    of_uncommitted_work = github.post()
    github.push({})
    stale = github.post("error-analysis-001")

    assert (of_uncommitted_work.code, stale.code, github.forge.writes) == (2, 2, [])
    assert "is of uncommitted work" in of_uncommitted_work.json["error"]
    assert f"head of pull request #12 is {github.forge.head[:12]}" in stale.json["error"]


def test_a_push_in_the_middle_of_a_post_stops_it(github):
    github.reviewed(CENTS)
    github.forge.on("POST", lambda: setattr(github.forge, "head", "f" * 40), after=True)

    assert (github.post().code, len(github.forge.writes)) == (1, 1)


def test_a_summary_never_passes_what_was_not_examined(github):
    def verdict(*flags):
        github.review("--post", *flags)
        return github.forge.summary.split("\n\n")[2]

    github.seat()
    assert verdict() == "**No findings** in 3 examined files."
    github.push({"NOTES.md": "Newer.\n"})
    assert "incomplete: 2 changed files went unexamined" in verdict("--commit", "HEAD")
    github.seat(analysis=None)
    assert "incomplete: nothing was examined" in verdict()


def test_a_suggestion_is_offered_on_its_own_lines(hosted):
    original = REFUNDS.split("\n")[4:6]
    replacement = ["    amount = order.total", original[1]]
    replacement[1] += "  # In cents."
    fix = {"path": "shop/refunds.py", "line": 5}
    fix |= {"original": "\n".join(original), "replacement": "\n".join(replacement)}

    hosted.reviewed(CENTS | {"suggestion": fix}, post=True)

    [note] = hosted.forge.inline
    fence = "suggestion" if note.place.get("start_line") == 5 else "suggestion:-1+0"
    assert note.place["line"] == 6
    assert "\n".join([f"```{fence}", *replacement, "```"]) in note.body


def test_a_review_since_the_last_one_and_a_dismissal_update_the_summary(github):
    github.seat(CENTS, INJECTION)
    github.review("--base", "main", "--post")
    github.push({"NOTES.md": "Newer.\n"})
    github.seat()

    again = github.review("--since-last", "--post", "--json")
    assert again.json["posted"]["alreadyPosted"] == ["F-001", "F-002"], again.stderr
    assert "findings**, with 1 examined file since the last review." in github.forge.summary
    github.project.okstra("dismiss", "F-002", "--reason", "It is in euros")
    github.post()

    assert f"#### Dismissed\n\n- {CENTS['summary']}" in github.forge.summary
    assert github.places == BOTH


def test_deleted_and_unchanged_lines_get_their_comments(hosted):
    deleted = finding("the old message is gone", "shop/checkout.py", 25, "charge {amout}")
    unchanged = finding("errors are swallowed", "shop/checkout.py", 23, "except Exception:")

    assert len(hosted.reviewed(deleted, unchanged, post=True).json["posted"]["inline"]) == 2
    assert hosted.places == [("shop/checkout.py", 23), ("shop/checkout.py", 25)]


def test_the_token_follows_no_link_and_no_redirect_to_another_host(github):
    forge, other = github.forge, MockGitHub(github.bare)
    forge.link_host = other.origin
    renamed = {"Location": f"{forge.origin}/api/v3/repos/acme/shop/pulls/12"}
    forge.on("GET .*/pulls/12$", Refusal(301, "Moved", renamed))
    github.reviewed(CENTS, post=True)
    forge.on("GET .*/files", Refusal(307, "Moved", {"Location": f"{other.origin}/files"}))

    redirected = github.post()
    other.close()

    assert (redirected.code, other.requests) == (1, [])
    assert "where the token is not sent" in redirected.json["error"]


def test_a_comment_that_another_machine_made_at_the_same_instant_stands_alone(hosted):
    forge = hosted.forge

    def race():
        sent = forge.writes[-1].body
        inline = sent.get("comments", [sent])[0] if sent.keys() > {"body"} else None
        forge.add((inline or sent)["body"], place=inline and {"path": "shop/refunds.py", "line": 5})

    forge.on(forge.inline_write, race)
    forge.on(forge.summary_write, race)

    hosted.reviewed(CENTS, post=True)

    assert len(forge.notes) == 2


@pytest.mark.real_processes
@pytest.mark.parametrize("again", ["resume", "post"])
def test_a_kill_between_a_write_and_its_answer_repeats_nothing(github, again):
    forge, project, killed = github.forge, github.project, threading.Event()
    github.reviewed(CENTS, INJECTION)
    forge.on(forge.inline_write, lambda: killed.wait(60), after=True)
    forge.on(forge.inline_write, HangUp(), after=True)
    first = ["review", "--workers", "ann,bob", "--post"] if again == "resume" else ["post"]
    process = project.start(*first)
    wait_until(lambda: forge.notes)
    process.send_signal(signal.SIGKILL)
    process.wait()
    killed.set()

    if again == "resume":
        assert project.okstra("resume", env=project.env | {"GITHUB_TOKEN": ""}).code == 2
    assert project.okstra(again).code == 0

    assert (github.places, len(forge.writes)) == (BOTH, 2)
    runs = project.okstra("status", "--all", "--json").json["runs"]
    assert [run["status"] for run in runs] == ["completed"] * 2


@pytest.mark.real_processes
def test_an_interrupt_ends_the_wait_for_a_rate_limit(github):
    github.reviewed(CENTS)
    github.forge.on("POST", Refusal(429, "Slow down", {"Retry-After": 290}))
    process = github.project.start("post")
    assert any("waiting 290 s" in line for line in process.stderr)

    process.send_signal(signal.SIGINT)

    assert github.project.finish(process).code == 130


@pytest.mark.real_processes
def test_a_detached_review_posts_and_a_second_post_waits_its_turn(github):
    forge, project, released = github.forge, github.project, threading.Event()
    github.seat(CENTS, INJECTION)
    forge.on(forge.inline_write, lambda: released.wait(60))
    run = github.review("--pr", 12, "--post", "--detach", "--json").json["runId"]
    wait_until(lambda: forge.writes)

    second = project.start("post", run)
    assert any("waiting for another post" in line for line in second.stderr)
    released.set()

    assert (project.finish(second).code, project.okstra("wait", run).code) == (0, 0)
    assert (github.places, len(forge.writes)) == (BOTH, 2)
