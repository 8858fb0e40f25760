"""Let the runs of several projects contend for limits and folders, and check what always holds."""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

from okstra.process.tree import GIVE_UP_SECONDS
from tests.faults import invariants as must
from tests.faults.descendants import kill
from tests.faults.trial import watched_project
from tests.fork_server import warm_up
from tests.support import agent, wait_until

_TURN = str(Path(__file__).with_name("turn.sh"))
_PLACES = {"x": 1, "y": 1, "pair": 2, "free": 0}
_FOLDERS = {"top": "top", "left": "top/left", "right": "top/right"}
_MOST_OVERTAKERS = 8
"""Two runs each have one turn between ours. The rest is for the moment before we queue again."""


class Machine:
    """Projects under one home. Each has links to the same folders, which their writers share."""

    def __init__(self, project, chance, limits):
        self.project, self.chance, self.tally = project, chance, Counter()
        providers = {
            name: {"command": ["sh", _TURN, *(f"{name}{n}" for n in range(places))]}
            for name, places in _PLACES.items()
        }
        config = {"providers": providers, "limits": limits}
        (project.home / ".okstra/config.json").write_text(json.dumps(config))
        for folder in _FOLDERS.values():
            (project.root / folder).mkdir()

    def jobs_file(self, name, jobs):
        root = self.project.root / name
        (root / ".okstra").mkdir(parents=True, exist_ok=True)
        (root / "top").symlink_to(self.project.root / "top")
        return self.project.write(f"{name}/jobs.json", json.dumps(jobs))

    def dispatch(self, name, jobs):
        file = self.jobs_file(name, jobs)
        return self.project.start("dispatch", file, "--summary", cwd=file.parent)

    def start(self, name, command):
        return self.project.start(command, "--summary", cwd=self.project.root / name)

    def kill(self, supervisor):
        """Return whether it was still at work."""
        kill(supervisor, with_group=(with_group := self.chance.random() < 0.3))
        has_hit = self.project.finish(supervisor).code == -signal.SIGKILL
        self.tally.update({"kills": has_hit, "of the group": has_hit and with_group})
        return has_hit

    def completes(self, supervisor):
        done = self.project.finish(supervisor)
        assert done.json.get("status") == "completed", done.stdout + done.stderr

    def begun(self, name=""):
        entries = must.diary(self.project)
        return [e.worker for e in entries if e.deed == "began" and e.worker.startswith(name)]

    def has_recorded(self, name, event):
        journals = self.project.root.glob(f"{name}/.okstra/tasks/*/runs/*/logs/events-*.jsonl")
        return any(f'"{event}"' in journal.read_text() for journal in journals)


def _job(worker_id, provider, folder=None, **variables):
    if folder is None:
        return agent(worker_id, provider, env=variables)
    variables["FOLDER"] = folder
    return agent(worker_id, provider, env=variables, access="write", cwd=_FOLDERS[folder])


def _in_a_row(jobs):
    """One run may not have two writers in a folder at once."""
    for earlier, later in pairwise(jobs):
        later["dependsOn"] = [earlier["workerId"]]
    return jobs


def crowd(machine, blows=4):
    """Three runs want every mixture of places and folders, and are killed and resumed meanwhile."""
    chance, running, names = machine.chance, {}, []
    for name in "abc":
        providers = chance.choices(list(_PLACES), k=14)
        jobs = [_job(f"{name}{n}", provider) for n, provider in enumerate(providers[:9])]
        jobs += _in_a_row(
            [
                _job(f"{name}w{n}", provider, chance.choice(list(_FOLDERS)))
                for n, provider in enumerate(providers[9:])
            ]
        )
        names += [job["workerId"] for job in jobs]
        running[name] = machine.dispatch(name, jobs)
    for progress in sorted(chance.choices(range(1, len(names) - 5), k=blows)):
        name = chance.choice(list(running))
        wait_until(lambda: machine.begun(name) and len(machine.begun()) >= progress)  # noqa: B023
        time.sleep(chance.expovariate(50))
        if machine.kill(running[name]):
            running[name] = machine.start(name, "resume")
    for supervisor in running.values():
        machine.completes(supervisor)
    ended = {entry.worker for entry in must.diary(machine.project) if entry.deed == "ended"}
    assert ended == set(names), "a job was lost"
    for events in map(must.events_in, must.journals_of(machine.project)):
        must.nothing_is_repeated(must.completed_attempts(events), must.diary(machine.project))
    must.each_call_is_counted_once(machine.project)


def starvation(machine):
    """Two long runs leave no gap in a place or a folder, and a short one still gets its turns."""
    is_folder = machine.chance.random() < 0.5

    def jobs(name, folder, number):
        if is_folder:
            return _in_a_row([_job(f"{name}{n}", "free", folder) for n in range(number)])
        return [_job(f"{name}{n}", "x") for n in range(number)]

    hogs = {name: machine.dispatch(name, jobs(name, name, 300)) for name in ("left", "right")}
    wait_until(lambda: all(map(machine.begun, hogs)))
    machine.completes(machine.dispatch("small", jobs("small", "top", 4)))
    order = machine.begun()
    assert all(hog.poll() is None for hog in hogs.values()), "it waited for a whole run"
    turns = [at for at, worker in enumerate(order) if worker.startswith("small")]
    most = max(later - earlier - 1 for earlier, later in pairwise(turns))
    assert most <= _MOST_OVERTAKERS, f"{most} jobs overtook a waiting one"
    for hog in hogs.values():
        machine.kill(hog)


def deadlock(machine):
    """Each run's worker holds one thing, and then runs okstra for what the next one's holds."""
    needs = [("x", None), ("y", None), ("free", "top")]
    needs, running = machine.chance.sample(needs, machine.chance.choice([2, 3])), []
    for number, need in enumerate(needs):
        inner = machine.jobs_file(f"inner{number}", [_job(f"inner{number}", *needs[number - 1])])
        outer = _job(f"outer{number}", *need, NESTED=str(inner))
        running.append(machine.dispatch(f"outer{number}", [outer]))
    wait_until(lambda: len(machine.begun("outer")) == len(needs))
    (machine.project.home / "nest.go").touch()
    for supervisor in running:
        machine.completes(supervisor)
    assert len(machine.begun("inner")) == len(needs)


def handover(machine):
    """A supervisor is killed while it holds what another waits for, and nobody resumes it."""
    need = machine.chance.choice([("x", None), ("free", "top"), ("y", "left")])
    holder = machine.dispatch("holder", [_job("holder", *need, TAKES="300")])
    wait_until(lambda: machine.begun("holder"))
    waiter = machine.dispatch("waiter", [_job("waiter", *need)])
    wait_until(lambda: machine.has_recorded("waiter", "jobs.waiting") or machine.begun("waiter"))
    time.sleep(machine.chance.uniform(0, 0.5))
    assert machine.kill(holder)
    # After that long a waiter goes on anyway, which is not "at once".
    wait_until(lambda: machine.begun("waiter"), GIVE_UP_SECONDS * 0.8)
    machine.completes(waiter)


SCENARIOS = {scenario.__name__: scenario for scenario in (crowd, starvation, deadlock, handover)}
LIMITS = {name: places for name, places in _PLACES.items() if places}


def run_trial(name, seed, folder, limits=LIMITS):
    """Only in a process that may fork. Returns what was counted, or raises AssertionError."""
    return _contend(SCENARIOS[name], random.Random(f"{name} {seed}"), folder, limits)


def survive(_variant, chance, blows, folder):
    """The crowd, as one of the soak's scenarios."""
    return _contend(partial(crowd, blows=blows), chance, folder, LIMITS)


def _contend(scenario, chance, folder, limits):
    with watched_project(folder) as (project, descendants):
        scenario(machine := Machine(project, chance, limits))
        must.no_process_survives(descendants)
        for worker, _, deed in must.diary(project):
            assert deed != "exceeded", f"{worker} ran past its provider's limit"
            assert deed != "collided", f"{worker} wrote in a folder beside another run's writer"
        return machine.tally + Counter(jobs=len(machine.begun()))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.contention", description=__doc__)
    parser.add_argument("--trials", type=int, default=25, help="of each scenario")
    parser.add_argument("--seed", type=int, default=1, help="of the first trial")
    parser.add_argument("--scenario", choices=SCENARIOS, help="only this one")
    options, failures = parser.parse_args(), 0
    warm_up()
    for name in [options.scenario] if options.scenario else SCENARIOS:
        seeds = range(options.seed, options.seed + options.trials)
        tally = sum((_tally_of(name, seed) for seed in seeds), Counter())
        counts = ", ".join(f"{tally[key]} {key}" for key in ("jobs", "kills", "failures"))
        print(f"{name:12}{options.trials} trials, {counts}", flush=True)
        failures += tally["failures"]
    return int(failures > 0)


def _tally_of(name, seed):
    folder = Path(tempfile.mkdtemp(prefix="contention-"))
    try:
        tally = run_trial(name, seed, folder)
    except Exception:
        again = f"python -m tests.faults.contention --trials 1 --scenario {name} --seed {seed}"
        report = f"{traceback.format_exc()}Its files are in {folder}.\nTo repeat it: {again}\n"
        print(report, file=sys.stderr, flush=True)
        return Counter(failures=1)
    shutil.rmtree(folder)
    return tally


if __name__ == "__main__":
    sys.exit(main())
