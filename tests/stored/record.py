"""Record the scenarios with the okstra that is installed beside this Python. See README.md."""

import json
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.stored import archive
from tests.stored.observed import observe
from tests.stored.scenarios import SCENARIOS, Recording
from tests.support import Project


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder).resolve())) as made:
        yield made


def record(scenario, sample):
    with scratch_project() as project:
        commands = scenario(Recording(project))
        archive.pack(project.root.parent, sample)
    # The release goes on from the archive, as the tests will, which also proves the archive whole.
    with scratch_project() as project:
        archive.unpack(sample, project.root.parent)
        expected = [observe(project, command) for command in commands]
        for run in project.okstra("status", "--all", "--json").json["runs"]:
            validated = project.okstra("validate-run", run["runId"])
            assert validated.code == 0, validated.stdout
    archive.expectations_of(sample).write_text(json.dumps(expected, indent=1) + "\n")


def main(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names or SCENARIOS:
        record(SCENARIOS[name], Path(folder, f"{name}.tar.xz"))
        print(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
