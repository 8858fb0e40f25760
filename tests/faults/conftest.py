import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.fork_server import warm_up

# Elsewhere nothing can adopt orphans, so neither okstra nor these tests can rule out a survivor.
collect_ignore_glob = [] if sys.platform == "linux" and shutil.which("flock") else ["test_*.py"]


@pytest.fixture(scope="session")
def warm():
    """Calls a function in a process that has okstra loaded and, unlike pytest's, may fork."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), warm_up) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()
