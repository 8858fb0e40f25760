"""What is typed after a command, or set in a variable, gives a value or a refusal in words."""

import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.journal.file import JournalReader
from okstra.journal.project import find_run
from okstra.observe.endings import Endings
from okstra.testing import Script
from tests.fuzz.mutation import garbled
from tests.fuzz.properties import fuzzing, unless_refused
from tests.support import Project, job

RUN = "adhoc/dispatch-001"
OTEL = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": "https://user:word@example.com:4318/otlp",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://example.com/v1/traces",
    "OTEL_EXPORTER_OTLP_HEADERS": "api-key=a%20b,team=c",
    "OTEL_EXPORTER_OTLP_TIMEOUT": "2500",
    "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_RESOURCE_ATTRIBUTES": "team=pay,env=ci%2C1",
    "OTEL_SERVICE_NAME": "shop",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A project with one finished run, whose commands run in this process."""
    project = Project(tmp_path_factory.mktemp("finished"))
    project.dispatch([job("a", "true"), job("b", "true")])
    project.script = Script({})
    yield project
    project.close()


def typed(*samples):
    """An argument holds no NUL, and may hold bytes that are not UTF-8."""
    texts = garbled(*samples).map(lambda text: text.replace("\0", ""))
    return texts | texts.map(lambda text: text.replace("?", "\udc80"))


def is_answered_or_refused(outcome):
    return (
        outcome.code in (0, 2) and "Traceback" not in outcome.stderr and "bug" not in outcome.stderr
    )


@fuzzing
@given(since=typed("7d", "1.5 h", "2026-01-31", "2026-01-31T10:00:00+09:00", "2026-W05-6", "all"))
def test_an_age_or_a_date(finished, since):
    assert is_answered_or_refused(finished.okstra("cost", f"--since={since}"))


@fuzzing
@given(data=st.data())
def test_a_run_id(finished, data):
    reference = data.draw(typed(RUN, f"/project:{RUN}", f"~/a:b:{RUN}"))
    reference = reference.replace("/project", str(finished.root))

    assert is_answered_or_refused(finished.okstra("status", "--", reference))


@fuzzing
@given(data=st.data())
def test_only_a_cursor_that_was_printed_is_taken(finished, data):
    def endings_after(cursor):
        with JournalReader(find_run(finished.root, RUN)) as journal:
            return Endings(journal, cursor)

    printed = [endings_after(None).cursor(count) for count in range(3)]
    cursor = data.draw(typed(*printed))

    assert bool(unless_refused(endings_after, cursor)) == (cursor.strip() in printed)


@fuzzing
@given(data=st.data(), name=st.sampled_from(sorted(OTEL)))
def test_a_collectors_settings(data, name):
    """Nothing is sent: making a `Collector` only reads the variables."""
    otlp = pytest.importorskip("okstra.upkeep.otlp")

    with mock.patch.dict(os.environ, {name: data.draw(typed(OTEL[name]))}):
        collector = unless_refused(otlp.Collector)

    assert collector is None or collector.address.lower().startswith("http")
