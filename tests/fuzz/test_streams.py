"""A decoder never raises, and reads a damaged stream the same however its bytes arrive."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from okstra.contracts.config import ProviderDefinition
from okstra.providers.base import AnswerPart, FatalError, Finished, MaybeFinished
from okstra.providers.custom import CustomProvider
from okstra.providers.failures import failure_from_stderr
from okstra.providers.registry import BUILT_IN
from tests.fuzz.mutation import as_json_lines, corrupted, garbled, json_lines, mutated
from tests.fuzz.properties import fuzzing, survives_storage
from tests.fuzz.samples import ANTIGRAVITY, BANDIT, SARIF
from tests.support import FIXTURES

NOW = datetime(2026, 1, 1, tzinfo=UTC)
PROVIDERS = BUILT_IN | {"own": CustomProvider(ProviderDefinition(command="cat"))}
UNRECORDED = {"antigravity": ANTIGRAVITY, "ruff": [SARIF], "bandit": [BANDIT], "own": ["Yes."]}
COMPLAINTS = [
    "Error: status 429, retry in 1h 2m and 3.5s",
    "Usage limit reached|1767225600",
    "You've hit your limit, resets Feb 28, 2026 at 11:30pm (Asia/Seoul)",
    "Rate limited. Try again at 3am",
]


def recorded(name, suffix):
    paths = sorted(FIXTURES.glob(f"streams/{name}/*.{suffix}"))
    return [text for path in paths if (text := path.read_text("utf-8"))]


def streams_of(name):
    texts = recorded(name, "stdout") or [as_json_lines(UNRECORDED[name])]
    events = [json_lines(text) for text in texts]
    as_text = mutated(*events).map(as_json_lines) | garbled(*texts)
    return as_text.map(str.encode) | corrupted(*map(str.encode, texts))


def pieces(data, cuts):
    ends = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(ends)]


def decode(name, stdout, stderr=b"", exit_code=0, cuts=()):
    """All that a supervisor acts on: the answer, the signs of an end, and the reading."""
    decoder = PROVIDERS[name].decoder("some-model")
    notices = [notice for piece in pieces(stderr, cuts) for notice in decoder.feed_stderr(piece)]
    for piece in [*pieces(stdout, cuts), b""]:
        notices += decoder.feed_stdout(piece)
    answer = b"".join(notice.data for notice in notices if isinstance(notice, AnswerPart))
    signs = [
        notice for notice in notices if isinstance(notice, Finished | FatalError | MaybeFinished)
    ]
    return answer, signs, decoder.reading(exit_code, NOW)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_damaged_stream(name):
    @fuzzing
    @given(
        stdout=streams_of(name),
        stderr=st.just("") | garbled(*COMPLAINTS, *recorded(name, "stderr")),
        exit_code=st.sampled_from([0, 0, 1, 41, 130, 255, -9, -63]),
        cuts=st.lists(st.integers(0, 2**16), min_size=1, max_size=8),
    )
    def check(stdout, stderr, exit_code, cuts):
        whole = decode(name, stdout, stderr.encode(), exit_code)

        assert decode(name, stdout, stderr.encode(), exit_code, cuts) == whole
        assert survives_storage((reading := whole[2]).usage)
        assert f"{reading.session_id}{reading.failure and reading.failure.message}".encode()

    check()


@fuzzing
@given(garbled(*COMPLAINTS))
@example("Usage limit, resets Dec 31, 9999 at 11pm (America/Denver)")
def test_a_reset_time_can_be_journaled(stderr):
    failure = failure_from_stderr(1, stderr, NOW)

    assert failure.resets_at is None or failure.resets_at.astimezone(UTC).isoformat()
