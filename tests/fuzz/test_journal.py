"""A damaged journal is named as such, or else folds into a state that can be shown."""

import pytest
from hypothesis import example, given

from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.projection import snapshot
from okstra.util.errors import BadInput
from tests.fuzz.mutation import as_json_lines, corrupted, json_lines, mutated, stored
from tests.fuzz.properties import can_be_shown, fuzzing, survives_storage

JOURNALS = stored("events-*.jsonl")


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    layout = RunLayout(tmp_path_factory.mktemp("project"), "shop", "sample", 1)
    layout.journal.parent.mkdir(parents=True)
    return layout


def renumbered(events):
    """Or nearly every line that is dropped or repeated would be caught by its `seq` alone."""
    return [
        event | {"seq": seq} if isinstance(event, dict) else event
        for seq, event in enumerate(events, 1)
    ]


def with_first(name, **changes):
    """A stored journal as far as its first such event, which is changed."""
    events = next(json_lines(text) for text in JOURNALS if f'"{name}"' in text)
    at = [event["event"] for event in events].index(name)
    return [*events[:at], events[at] | changes]


def is_shown_or_refused(layout, data):
    layout.journal.write_bytes(data)
    with JournalReader(layout) as journal:
        try:
            events = journal.read()
        except BadInput as refusal:
            return can_be_shown(refusal) and f"line {journal.state.seq + 1}:" in str(refusal)
    return all(map(survives_storage, [*events, snapshot(layout, journal.state, owned=False)]))


@fuzzing
@given(events=mutated(*map(json_lines, JOURNALS)).map(renumbered))
@example(events=with_first("worker.registered", workerId="another"))
def test_wrong_events(layout, events):
    assert is_shown_or_refused(layout, as_json_lines(events).encode())


@fuzzing
@given(data=corrupted(*map(str.encode, JOURNALS)))
def test_wrong_bytes(layout, data):
    assert is_shown_or_refused(layout, data)


def test_a_time_that_utc_has_no_year_for(layout):
    events = with_first("run.created", ts="0001-01-01T00:00:00+14:00")

    assert is_shown_or_refused(layout, as_json_lines(events).encode())
