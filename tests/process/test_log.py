"""A log holds the same bytes, and ends in the same way, whether they were spliced or copied."""

import errno
import os
import random
import resource
import sys
import threading
from contextlib import suppress

import pytest

from okstra.process import log as log_module
from okstra.process.log import Log

MIB = 2**20
FLOOD = random.Random(0).randbytes(10 * MIB + 7)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs splice")


@pytest.fixture(
    params=[pytest.param(True, marks=on_linux), False], ids=["fast", "portable"], autouse=True
)
def is_fast(request, monkeypatch):
    monkeypatch.setattr(log_module, "FAST_PATHS", request.param)
    return request.param


def flood(path, max_bytes=2**30, *, relay=False):
    """Return the log's fault, and what it handed back."""
    ours, theirs = os.pipe()

    def write():
        with suppress(BrokenPipeError), open(theirs, "wb") as pipe:
            pipe.write(FLOOD)

    log = Log(str(path), max_bytes, relay=relay)
    (writer := threading.Thread(target=write)).start()
    try:
        seen = b"".join(iter(lambda: log.take_from(ours), None))
    finally:
        os.close(ours)
        writer.join()
        log.close()
    return log.fault, seen


@pytest.mark.parametrize(
    ("max_bytes", "cause"),
    [
        pytest.param(2**30, None, id="far-below"),
        pytest.param(len(FLOOD), None, id="exactly-full"),
        pytest.param(len(FLOOD) - 1, "log-limit", id="one-byte-over"),
        pytest.param(3 * MIB, "log-limit", id="far-over"),
    ],
)
def test_a_flood_is_kept_up_to_the_limit(tmp_path, max_bytes, cause):
    fault, _ = flood(tmp_path / "log", max_bytes)

    assert (fault and fault.cause) == cause
    assert (tmp_path / "log").read_bytes() == FLOOD[:max_bytes]


def test_only_output_that_nobody_waits_for_bypasses_us(tmp_path, is_fast):
    assert flood(tmp_path / "log", relay=True) == (None, FLOOD)
    assert (len(flood(tmp_path / "log")[1]) < 2 * MIB) == is_fast


def test_a_file_system_without_splice_loses_nothing(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "splice", refuse, raising=False)

    assert flood(tmp_path / "log")[0] is None
    assert (tmp_path / "log").read_bytes() == FLOOD


def test_a_disk_that_fills_during_a_flood_is_named(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 * MIB + 5, limits[1]))
    try:
        fault, _ = flood(tmp_path / "log")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert (fault.cause, fault.errno) == ("log-failed", errno.EFBIG)
    assert fault.detail == f"{tmp_path / 'log'}: File too large"
    assert (tmp_path / "log").read_bytes() == FLOOD[: 3 * MIB + 5]
