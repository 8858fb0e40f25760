"""Which report, and which finding, a command means."""

import json
from datetime import timedelta

import pytest

from okstra.contracts.report import Finding
from okstra.journal.project import reserve_run
from okstra.tasks.publishing import report_json
from okstra.tasks.reports import finding_named, newest_report, newest_review
from okstra.util import locks
from okstra.util.errors import BadInput
from tests.review.report.samples import START, finding, report


def store(root, task_type, minute, *, is_finished=True, **meta):
    """A run that began at `minute`, of which only the first event and the report exist."""
    layout, began = reserve_run(root, "adhoc", task_type), START + timedelta(minutes=minute)
    layout.journal.write_text(json.dumps({"ts": f"{began:%FT%T}.000Z"}) + "\n")
    if is_finished:
        meta |= {"run_id": layout.run_id, "task_type": task_type, "created_at": began}
        layout.report_data.parent.mkdir(exist_ok=True)
        layout.report_data.write_text(report_json(report([finding(1), finding(2)], meta=meta)))
    return layout


def test_a_later_receipt_is_the_newest_report_but_no_review(tmp_path):
    store(tmp_path, "error-analysis", 0)
    review = store(tmp_path, "improvement-discovery", 1)
    receipt = store(tmp_path, "implementation", 2)

    assert newest_report(tmp_path).layout == receipt
    assert (newest_review(tmp_path).layout, newest_review(tmp_path).notes) == (review, ())
    with pytest.raises(BadInput, match="implementation-001 is not a review"):
        newest_review(tmp_path, "implementation-001")


def test_a_pruned_run_keeps_its_place_and_its_name(tmp_path):
    store(tmp_path, "error-analysis", 0)
    pruned = store(tmp_path, "improvement-discovery", 1)
    pruned.journal.unlink()

    for name in (None, pruned.run_id, pruned.suffix, str(pruned.report_data)):
        assert newest_review(tmp_path, name).layout == pruned


@pytest.mark.parametrize("find", [newest_report, newest_review])
def test_a_newer_run_without_a_report_is_mentioned(tmp_path, find):
    finished = store(tmp_path, "error-analysis", 0)
    newer = store(tmp_path, "error-analysis", 1, is_finished=False)

    assert find(tmp_path).layout == finished
    assert "error-analysis-002 has stopped without a report" in find(tmp_path).notes[0]
    with locks.locked(newer.owner_lock):
        assert f"`okstra wait {newer.run_id}`" in find(tmp_path).notes[0]
        with pytest.raises(BadInput, match="is still in progress"):
            find(tmp_path, newer.run_id)


def test_no_run_and_a_plain_batch_each_say_what_to_do(tmp_path):
    with pytest.raises(BadInput, match=r"there is no report in .*`okstra review`"):
        newest_report(tmp_path)
    store(tmp_path, "dispatch", 0, is_finished=False)
    with pytest.raises(BadInput, match="`okstra status adhoc/dispatch-001` shows its results"):
        newest_report(tmp_path)
    with pytest.raises(BadInput, match="there is no review in"):
        newest_review(tmp_path)


def test_a_damaged_report_is_named_and_not_passed_over(tmp_path):
    store(tmp_path, "error-analysis", 0)
    store(tmp_path, "error-analysis", 1).report_data.write_text("{")

    with pytest.raises(BadInput, match=r"002\.data\.json, line 1"):
        newest_review(tmp_path)


@pytest.mark.parametrize("name", ["F-002", "f-2", "F2", "2", "002"])
def test_an_id_may_be_typed_loosely(name):
    assert finding_named(report([finding(1), finding(2)]), name).finding_id == "F-002"


@pytest.mark.parametrize("name", ["F-003", "F-", "", "20"])
def test_an_unknown_id_lists_those_that_exist(name):
    with pytest.raises(BadInput, match="It has F-001, F-002;"):
        finding_named(report([finding(2), finding(1)]), name)


@pytest.mark.parametrize(
    ("keys", "headline"),
    [
        ({"title": "Double charge"}, "Double charge"),
        ({"summary": "Short.\nAnd so on"}, "Short. And so on"),
        ({"summary": "charged, " * 20}, "charged, " * 7 + "charged…"),
        ({"summary": "가" * 200}, "가" * 79 + "…"),
    ],
)
def test_a_headline_is_the_title_or_whole_words_of_the_summary(keys, headline):
    assert Finding.model_validate(finding(**keys)).headline == headline
