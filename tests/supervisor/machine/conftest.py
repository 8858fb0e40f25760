import json

import pytest

from tests.support import agent, wait_until

WORK = """
cd "$SHARED"; echo $$ > "$OKSTRA_WORKER_ID.pid"; echo "$OKSTRA_WORKER_ID" >> order
eval "$FIRST"; until [ -e "$OKSTRA_WORKER_ID.go" ]; do sleep 0.02; done; echo done
"""


class Machine:
    """Several projects under one home. Each job runs until `project.release` names it."""

    def __init__(self, project):
        self.project = project
        project.env["SHARED"] = str(project.root)
        self.limit(x=1, y=1)

    def limit(self, **limits):
        providers = {name: {"command": ["sh", "-c", WORK]} for name in "xyz"}
        config = json.dumps({"providers": providers, "limits": limits})
        (self.project.home / ".okstra/config.json").write_text(config)

    def root(self, name):
        (self.project.root / name / ".okstra").mkdir(parents=True, exist_ok=True)
        return self.project.root / name

    def start(self, name, *jobs, **batch):
        jobs = [agent(job, "x") if isinstance(job, str) else job for job in jobs]
        root = ("--project-root", str(self.root(name)))
        file = self.project.write(f"{name}.json", json.dumps({"jobs": jobs, **batch}))
        return self.project.start("dispatch", str(file), "--json", *root)

    def okstra(self, name, *arguments):
        return self.project.okstra(*arguments, "--project-root", str(self.root(name)))

    def wait_of(self, name):
        """Wait until a job of that project waits for its turn, and return its row."""
        journals = lambda: self.root(name).glob(".okstra/tasks/**/events-*.jsonl")  # noqa: E731
        wait_until(lambda: any("jobs.waiting" in file.read_text() for file in journals()))
        return wait_until(lambda: [row for row in self.rows(name) if "waitingFor" in row])[0]

    def rows(self, name):
        return self.okstra(name, "status", "--json").json["workers"]

    def finish(self, *runs):
        return [self.project.finish(run).json["status"] for run in runs]

    @property
    def order(self):
        return self.project.read("order").split()


@pytest.fixture
def machine(project):
    return Machine(project)
