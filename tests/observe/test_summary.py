"""A summary fits its limit whatever the run holds, and counts all that it leaves out."""

import json

from hypothesis import given
from hypothesis import strategies as st

from okstra.cli.short_output import dry_run_line, error_line
from okstra.contracts.base import Reason, RunStatus, Status
from okstra.contracts.rows import Usage
from okstra.contracts.summary import EndedJob, FailureGroup, OpenQuestion, Summary, TopFinding
from okstra.observe.summary import fitted
from okstra.util.errors import BadInput, Fault
from okstra.util.text import printable

LETTERS = st.sampled_from(["a", "한", "𠀀"])
UNITS = st.sampled_from(["word ", "한글", "🙂", '"\\', "\n\t", "\x00\x1b", "\ud800", "\u2028"])
TEXTS = st.builds(str.__mul__, UNITS, st.sampled_from([1, 20, 300, 5000]))
WORKERS = st.builds(lambda char, size: char * (size // len(char.encode())), LETTERS, st.just(128))
NAMES = st.builds(str.__mul__, LETTERS, st.sampled_from([5, 100, 255]))
PATHS = st.builds(str.__mul__, LETTERS, st.sampled_from([20, 100, 1024]))


def many(entries):
    return st.builds(lambda entry, count: [entry] * count, entries, st.sampled_from([0, 1, 3000]))


@st.composite
def summaries(draw):
    run_id, worker = f"{draw(NAMES)}/implementation-planning-100000", draw(WORKERS)
    reasons = draw(st.sampled_from([0, 2, len(Reason)]))
    finding = st.builds(
        TopFinding,
        finding_id=st.just("F-001"),
        severity=st.just("critical"),
        standing=st.just("confirmed"),
        title=TEXTS,
        place=PATHS,
    )
    ended = EndedJob(worker_id=worker, status="error", reason="dependency-failed", attempt=1000)
    of_commands = [
        {"cancelled": [worker] * 100_000},
        {"worker_id": worker},
        {"ended": [ended], "cursor": "1000000-ffffffff", "more": False},
    ]
    of_reports = [
        {"gate_result": "aborted-non-result"},
        {"outcome": "conditional"},
        {"answer_is_verified": False},
    ]
    maybe = st.none() | TEXTS
    return Summary(
        run_id=run_id,
        status=RunStatus.IN_PROGRESS,
        paused=True,
        needs="approval",
        counts=dict.fromkeys(Status, 100_000),
        usage=Usage(**dict.fromkeys(Usage.model_fields, 10**12)),
        failures=[
            FailureGroup(reason=reason, count=5000, workers=[worker] * 3, message=draw(TEXTS))
            for reason in list(Reason)[:reasons]
        ],
        **{key: draw(maybe) for key in ("message", "verdict", "answer", "result")},
        findings=draw(many(finding)),
        caveats=draw(many(TEXTS)),
        notes=draw(many(TEXTS)),
        open_questions=draw(many(st.builds(OpenQuestion, id=st.just("C-001"), question=TEXTS))),
        **draw(st.sampled_from(of_commands)),
        **draw(st.sampled_from(of_reports)),
        **{key: draw(PATHS) for key in ("branch", "report_path", "results_dir")},
        next=f"okstra wait {run_id} --project-root {draw(PATHS)} --summary",
    )


@given(summaries())
def test_any_summary_fits_and_counts_what_it_leaves_out(full):
    line = fitted(full).as_line()

    assert len(line.encode()) < 2000
    seen = json.loads(line)
    omitted = seen.get("omitted", {})
    assert (seen["runId"], seen["counts"]) == (full.run_id, full.counts)
    assert seen["next"] in (full.next, "okstra status --all --summary")
    lists = {"openQuestions": full.open_questions} | {
        key: getattr(full, key) for key in ("failures", "findings", "caveats", "notes", "cancelled")
    }
    for key, entries in lists.items():
        assert len(seen.get(key, [])) + omitted.get(key, 0) == len(entries or [])
    for key in ("message", "verdict", "answer", "result"):
        text = printable(getattr(full, key) or "")
        kept = seen.get(key, "").removesuffix("…")
        assert text.startswith(kept)
        assert len(text) - len(kept) <= omitted.get("characters", 0)
    assert seen.get("branch") == full.branch or omitted["branch"] == 1


def test_every_reason_keeps_its_count_in_a_run_with_a_usual_id():
    groups = [
        FailureGroup(reason=reason, count=5000, workers=["w" * 128] * 3, message="한" * 900)
        for reason in Reason
    ]
    counts = dict.fromkeys(Status, 100_000)
    full = Summary(
        run_id="a/b-001", status="failed", counts=counts, usage=Usage(), failures=groups, next="x"
    )

    assert [(g.reason, g.count) for g in fitted(full).failures] == [(r, 5000) for r in Reason]


@given(TEXTS, many(st.builds(Fault, TEXTS, job=TEXTS, key=TEXTS)))
def test_an_error_fits_and_counts_its_faults(headline, faults):
    line = error_line(BadInput(headline, faults))

    assert len(line.encode()) < 2000
    seen = json.loads(line)
    assert len(seen["faults"]) + seen.get("omitted", {}).get("faults", 0) == len(faults)


def test_a_dry_run_gives_up_its_biggest_values():
    seen = json.loads(dry_run_line({"taskKey": "k", "files": ["a.py"] * 900}))

    assert seen == {"ok": True, "dryRun": True, "taskKey": "k", "omitted": {"files": 900}}
