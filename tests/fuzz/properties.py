"""How hard the fuzzers try, and what must hold of anything that a parser accepts.

For a long hunt, with new examples each time: FUZZ_EXAMPLES=5000 pytest tests/fuzz --timeout 0
"""

import os

from hypothesis import HealthCheck, settings

from okstra.util.errors import OkstraError

_LONG_HUNT = int(os.environ.get("FUZZ_EXAMPLES", 0))

fuzzing = settings(
    max_examples=_LONG_HUNT or 100,
    derandomize=not _LONG_HUNT,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.data_too_large],
)


def survives_storage(model):
    """Whether it can be written as JSON, and is the same when read back."""
    written = model.model_dump_json(warnings="error")
    return type(model).model_validate_json(written).model_dump_json() == written


def can_be_shown(error):
    """Whether its message says something, in text that a file or a terminal takes."""
    return bool(str(error).encode().strip())


def unless_refused(read, *arguments, **options):
    """What `read` returns, or None if it refuses in words."""
    try:
        return read(*arguments, **options)
    except OkstraError as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
        return None
