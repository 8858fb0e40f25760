import json

import pytest

from tests.shop import CHECK, MEND, ending, receipt_of

REASON = "The test wants a key that only you have. " + "More. " * 100 + "Put it in .env."
BLOCKED = f"echo '{json.dumps({'implementation': {'blocked': REASON}})}'"


@pytest.mark.parametrize(
    ("duties", "calls"),
    [
        ({"implement": f"{MEND}; {BLOCKED}"}, ["s1-implement"]),
        (
            {"implement": "true", "fix": f"echo x >> notes.txt; {BLOCKED}"},
            ["s1-fix-1", "s1-implement"],
        ),
    ],
)
def test_a_blocked_agent_ends_the_work_until_the_user_retries(shop, project, duties, calls):
    done = shop.implement(**duties)

    assert (ending(done), REASON in done.json["message"]) == ((1, "failed"), True)
    assert receipt_of(done)["stages"][0]["blocked"] == REASON
    shown = project.okstra("resume").stdout
    assert REASON in shown[: shown.index("Unmet criteria")]
    assert shop.calls == calls
    shop.agent("ed", implement=MEND, fix=MEND)
    assert ending(project.okstra("resume", "--retry-failed", "--json")) == (0, "passed")
    shop.assert_valid()


def test_revising_the_check_that_blocked_it_lets_the_executor_go_on(shop, project):
    shop.agent("ed", implement=BLOCKED)
    shop.start("Add.", "--check", "false")
    shop.agent("ed", implement=MEND)

    project.okstra("goal", "revise", "--check", CHECK)

    assert ending(project.okstra("resume", "--json")) == (0, "passed")
    shop.assert_valid()
