import json
import subprocess

import pytest

from tests.support import REPOSITORY, Outcome

BIN = REPOSITORY / "bin"


@pytest.fixture
def script(project):
    """Runs one of the executables as a host would. `event` is the JSON on its stdin."""

    def run(name, *arguments, event=None, **variables):
        done = subprocess.run(
            [BIN / name, *map(str, arguments)],
            input=event if isinstance(event, str) else json.dumps(event),
            cwd=project.root,
            env=project.env | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        return Outcome(done)

    return run
