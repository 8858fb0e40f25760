import random
import subprocess
import sys
from collections import Counter
from itertools import product

import pytest

from tests.faults import soak
from tests.faults.crashing import milestones, plan
from tests.faults.scenarios import SCENARIOS
from tests.faults.soak import TRIALS, Crash
from tests.faults.trial import BACKENDS, unbroken
from tests.support import REPOSITORY

ON_BOTH_BACKENDS = ("dispatch", "cross-verification", "implementation", "workflow")


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("needs_tmux")
def test_a_sample_of_the_soak():
    argv = [sys.executable, "-m", "tests.faults.soak", "--kills", "24", "--seed", "1"]
    argv += ["--scenario", *ON_BOTH_BACKENDS]

    done = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    rows = list(map(str.split, done.stdout.splitlines()[1:-1]))
    assert {tuple(row[:2]) for row in rows[:-1]} == set(product(ON_BOTH_BACKENDS, BACKENDS))
    assert int(rows[-1][2]) >= 24


@pytest.mark.timeout(600)
@pytest.mark.parametrize("scenario", [name for name in TRIALS if name not in ON_BOTH_BACKENDS])
def test_one_seed_of_each_other_scenario(warm, tmp_path, scenario):
    variant, *_ = TRIALS[scenario][1]

    assert warm(Crash(scenario, variant, seed=1, blows=3).run, tmp_path)["kills"] > 0


def test_a_soak_whose_kills_miss_does_not_pass(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["soak", "--kills", "5"])
    monkeypatch.setattr(soak, "warm_up", lambda: None)
    monkeypatch.setattr(soak, "unbroken", lambda _: None)
    monkeypatch.setattr(soak, "_soak", lambda *_: {("dispatch", "tmux-pane"): Counter(runs=5)})

    assert soak.main() == 1
    assert "only 0 of 5 kills have hit" in capsys.readouterr().err


@pytest.mark.timeout(600)
def test_unbroken_each_scenario_does_its_work(warm):
    """A broken run is only compared with these, so two runs that failed alike would pass."""
    results = {name: warm(unbroken, one).result for name, one in SCENARIOS.items()}
    dispatch, question, change, own = (results[name] for name in ON_BOTH_BACKENDS)

    assert dispatch["endings"].keys() - dispatch["results"].keys() == {"doomed", "never"}
    assert dispatch["results"]["f0"].split() == ["f0", "e", "d", "c", "a", "b", "flaky", "a"]
    assert dispatch["failures of doomed"] == 3
    assert set(question["endings"].values()) == {("completed", None)}
    assert (len(question["findings"]), question["rounds"]) == (5, 1)
    assert change["outcome"] == ["passed", [], []]
    assert [fix_runs for _, fix_runs, _ in change["stages"]] == [0, 1, 0]
    assert own["result"]["notes"] == ["built api", "built cli", "built web"]
    assert own["effects, once for each key"] == ["all", "api", "cli", "web"]
    assert (own["keys"], own["values of the step"]) == (4, 1)
    split, talk, fan = (results[name] for name in ("split-review", "follow-ups", "fan-out"))
    assert "critic-worker-part-3" in split["endings"]
    assert [finding["standing"] for finding in split["findings"]] == ["confirmed"]
    assert talk["heard"]["a.4"] == ["Say-1", "Say-2", "Say-3", "Say-4"]
    assert talk["heard"]["c.3"] == ["Say-1", "Say-2", "Say-3"]
    assert talk["dollars counted, less those charged"] == 0
    assert results["fix"]["proofs"] == {"F-001": "proved"}
    assert results["fix-until-clean"]["passes"] == [(["F-001"], ["F-002"]), (["F-002"], [])]
    assert (fan["exit code"], len(fan["merged"]), fan["told"]) == (0, 6, ["completed"])
    assert sorted(tree.count("by-") for tree in fan["trees"].values()) == [1, 2, 3, 3]


def test_a_seed_fixes_its_blows_and_they_spread_over_the_whole_run():
    plans = [plan(random.Random(seed), 200, 20) for seed in (1, 1, 2)]

    assert plans[0] == plans[1] != plans[2]
    assert {blow.milestone for blow in plans[0]} == set(range(1, 20))


def test_resuming_is_no_progress():
    events = [{"event": "supervisor.started"}, {"event": "attempt.started", "workerId": "w"}]

    assert milestones(events) == milestones(events * 3) == 2


def test_a_failure_says_how_to_repeat_it(monkeypatch, tmp_path, capsys):
    def fail(crash, folder):
        raise AssertionError("w was run again")

    monkeypatch.setattr(Crash, "run", fail)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    assert soak.tally_of(Crash("dispatch", "tmux-pane", 7, 3)) == {"runs": 1, "failures": 1}
    printed = capsys.readouterr().err
    assert "w was run again" in printed
    assert "--kills 1 --scenario dispatch --variant tmux-pane --seed 7 --blows 3" in printed
