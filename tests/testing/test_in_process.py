"""The workflow cases run in process, which must not change what they see."""

import pytest

from tests.panel import report_of


def test_a_command_ends_in_process_as_it_does_on_real_processes(project, panel):
    if project.real_exec:
        pytest.skip("--real-exec runs nothing in process")
    panel.seat_three()
    panel.seat("dee", analysis=None)
    script = project.script

    in_process = panel.run("--fail-on", "high", "--task-key", "one")
    scripted, calls = sorted(job.id for job in script.jobs), panel.calls
    project.script = None
    real = panel.run("--fail-on", "high", "--task-key", "two")

    assert (in_process.code, in_process.endings) == (real.code, real.endings)
    assert (real.code, real.endings["dee-worker"]) == (1, ("error", "exit-nonzero"))
    assert in_process.rows["dee-worker"]["message"] == real.rows["dee-worker"]["message"]
    assert report_of(in_process)["findings"] == report_of(real)["findings"]
    assert (scripted, len(script.jobs), panel.calls) == (calls, len(calls), sorted(calls * 2))
