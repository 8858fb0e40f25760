import json

import anyio
import pytest

from okstra.contracts import events as ev
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.jobs import Budget
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.journal.file import Journal, JournalReader
from okstra.supervisor.run import supervise
from okstra.supervisor.submit import admit_resume, admit_workflow
from okstra.tasks.hooks import TaskHooks
from okstra.workflow.context import Context
from okstra.workflow.engine import LiveEngine, ReplayEngine

# It answers its nth attempt with the nth line of $ANSWERS.
AGENT = """cat > "prompt-$OKSTRA_WORKER_ID-$OKSTRA_ATTEMPT"
printf '%b' "$(printf '%s\\n' "$ANSWERS" | sed -n "${OKSTRA_ATTEMPT}p")" """


class Kernel:
    """Takes passes over one run under the real supervisor, each with any workflow function."""

    def __init__(self, root, backend="trio"):
        self.root, self.backend, self.layout = root, backend, None

    def interrupt(self):
        """Stop the pass as Ctrl-C would. Call it on the event loop."""
        self._scope.cancel()

    def run(self, workflow, *, reopen=False):
        """One pass, which is interrupted at its end so that the next one can resume it."""
        outcome = {}

        async def take_steps(run):
            try:
                with Context(LiveEngine(run)) as ctx:
                    outcome["value"] = await workflow(ctx)
            except (Exception, SystemExit) as error:
                outcome["error"] = error
            self.interrupt()

        hooks = TaskHooks()
        hooks.run_workflow = take_steps

        async def main():
            submission = self._admit(reopen)
            try:
                with anyio.CancelScope() as self._scope:
                    journal, ownership = submission.journal, submission.ownership
                    await supervise(journal, ownership, None, hooks, lambda: None)
            finally:
                submission.close()

        anyio.run(main, backend=self.backend)
        if "error" in outcome:
            raise outcome["error"]
        return outcome.get("value")

    def replay(self, workflow):
        async def main():
            with JournalReader(self.layout) as journal:
                journal.read()
                return await workflow(Context(ReplayEngine(self.layout, journal.state)))

        return anyio.run(main, backend=self.backend)

    def append(self, event):
        with Journal(self.layout) as journal:
            assert journal.append([event]) == [True]

    def events(self, name):
        lines = map(json.loads, self.layout.journal.read_bytes().splitlines())
        return [line for line in lines if line["event"] == name]

    def _admit(self, reopen):
        if reopen:
            self.append(ev.WorkflowReopened(retry_failed=True))
        if self.layout:
            return admit_resume(self.layout, retry_failed=False, budget=Budget())
        agent = ProviderDefinition(command=["/bin/sh", "-c", AGENT])
        spec = WorkflowSpec(
            task_type="error-analysis", task="", roster=[], project_name="p", providers={"a": agent}
        )
        submission = admit_workflow(self.root, "adhoc", spec, lambda layout: None)
        self.layout = submission.journal.layout
        return submission


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    for name in ("HOME", "OKSTRA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("OKSTRA_DEPTH", raising=False)
    (root := tmp_path.resolve() / "project").mkdir()
    return Kernel(root)
