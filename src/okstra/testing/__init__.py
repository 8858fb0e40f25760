"""Testing a workflow in process, against scripted answers: no agent, no cost, and no waiting.

    script = okstra.testing.Script({"cause-*": {"text": "a retry"}, "tests": Exit(1)})
    assert await script.run_workflow(triage, issue="charged twice") == {...}

Only the workers are stand-ins. The supervisor, the journal and the checks of answers are real.
"""

from okstra.testing.answers import REAL, Attempts, Exit, ScriptedJob
from okstra.testing.script import Script

__all__ = ["REAL", "Attempts", "Exit", "Script", "ScriptedJob"]
