"""What must hold however a run was broken. Each check raises AssertionError."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import psutil

from tests.support import wait_until

_REPORT_ENDINGS = {".md": r"\n\Z", ".html": r"</html>\s*\Z"}


class Entry(NamedTuple):
    worker: str
    attempt: str
    deed: str


def diary(project):
    """What the workers themselves say that they did."""
    path = project.home / "diary"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [Entry(*line.split()) for line in lines]


def events_in(journal):
    return list(map(json.loads, journal.read_bytes().split(b"\n")[:-1]))


def completed_attempts(events):
    """By worker. If a job completed twice, the first time counts."""
    return {
        event["workerId"]: str(event["attempt"])
        for event in reversed(events)
        if event["event"] == "attempt.ended" and event["status"] == "completed"
    }


def journals_of(project):
    return sorted(project.root.glob("**/.okstra/tasks/*/runs/*/logs/events-*.jsonl"))


class Moment:
    """What a run had achieved when its supervisor was gone."""

    def __init__(self, project, journal):
        self._root, self._journal, self.events = project.root, journal, events_in(journal)
        self.completed = completed_attempts(self.events)
        self.results = {worker: self._result(worker) for worker in self.completed}

    def _result(self, worker):
        batches = (event["batch"] for event in self.events if event["event"] == "batch.submitted")
        [plan] = (job for batch in batches for job in batch["jobs"] if job["workerId"] == worker)
        name = self._journal.stem.replace("events", worker, 1)
        usual = self._journal.parents[1] / f"worker-results/{name}.md"
        path = self._root / (plan.get("resultPath") or usual)
        return path.read_bytes() if path.exists() else None


def nothing_is_lost(earlier, later):
    assert later.events[: len(earlier.events)] == earlier.events, "the journal has lost events"
    for worker, result in earlier.results.items():
        assert result is not None, f"{worker} was completed without a result"
        assert later.results[worker] == result, f"the result of {worker} has changed"


def nothing_is_repeated(completed, entries):
    last_begun = {entry.worker: entry.attempt for entry in entries if entry.deed == "began"}
    for worker, attempt in completed.items():
        assert last_begun.get(worker) == attempt, f"{worker} was run again"


def completed_jobs_ran_to_their_end(moment, entries):
    finished = {(entry.worker, entry.attempt) for entry in entries if "exited" in entry.deed}
    for worker, attempt in moment.completed.items():
        assert (worker, attempt) in finished, f"{worker} was completed, but never finished"


def no_attempts_overlap(entries):
    for entry, times in Counter(entries).items():
        assert entry.deed != "overlapped", f"two attempts of {entry.worker} overlapped"
        assert times == 1, f"attempt {entry.attempt} of {entry.worker} ran twice"


def each_call_is_counted_once(project):
    """Ask from outside the project, where only the history of costs can tell."""
    calls, recorded = 0, set()
    for events in map(events_in, journals_of(project)):
        batches = (event["batch"] for event in events if event["event"] == "batch.submitted")
        agents = {job["workerId"] for b in batches for job in b["jobs"] if job.get("provider")}
        starts = [event for event in events if event["event"] == "attempt.started"]
        calls += sum(start["workerId"] in agents for start in starts)
        recorded |= {(start["workerId"], str(start["attempt"])) for start in starts}
    for worker, attempt, _ in diary(project):
        assert (worker, attempt) in recorded, f"attempt {attempt} of {worker} is not on record"
    report = project.okstra("cost", "--json", cwd=project.bin).json
    assert not report["problems"], f"the history of costs is damaged: {report['problems']}"
    counted = report["total"]["attempts"]
    assert counted == calls, f"{calls} calls of agents are counted as {counted}"


def nothing_starts_in_a_pause(events):
    is_paused = False
    for event in events:
        if event["event"] in ("run.paused", "run.unpaused"):
            is_paused = event["event"] == "run.paused"
        assert not (is_paused and event["event"] == "attempt.started"), "a job began in a pause"


def no_process_survives(descendants, seconds=30):
    with suppress(AssertionError):
        wait_until(lambda: not descendants.alive(), seconds)
    survivors = []
    for process in descendants.alive():
        with suppress(psutil.NoSuchProcess):
            survivors.append(process.cmdline())
    assert not survivors, f"processes survive: {survivors}"


def no_pane_survives(project):
    assert not (panes := project.panes("pane_id", "pane_title")), f"panes survive: {panes}"


def no_worktree_survives(project):
    patterns = {
        project.root: [".git/worktrees/*", ".git/okstra-*", ".okstra/tasks/**/checkouts/*"],
        project.home: [".okstra/worktrees/*/[!.]*"],
    }
    left = [path for top, globs in patterns.items() for glob in globs for path in top.glob(glob)]
    assert not left, f"worktrees survive: {left}"


def every_file_is_readable(project):
    for top in (project.root, project.home):
        for path in (top / ".okstra").rglob("*"):
            try:
                _read(path)
            except ValueError as error:
                raise AssertionError(f"{path} is unreadable: {error}") from None


def _read(path):
    if path.suffix in (".json", ".sarif"):
        json.loads(path.read_bytes())
    elif path.suffix == ".jsonl":
        for line in path.read_bytes().split(b"\n")[:-1]:  # Readers drop a torn last line.
            json.loads(line)
    elif path.parent.name == "reports" and path.suffix in _REPORT_ENDINGS:
        text = path.read_text("utf-8")
        if not re.search(_REPORT_ENDINGS[path.suffix], text):
            raise ValueError("it is cut short")


def result_is_as_if_unbroken(result, expected):
    for key, value in expected.items():
        assert result[key] == value, f"{key} differs: {result[key]}, and unbroken {value}"


def users_work_is_untouched(before, after):
    for key, value in before.items():
        assert after[key] == value, f"the user's {key} changed: {value} became {after[key]}"


def run_is_valid(project):
    failures = project.okstra("validate-run", "--json").json["failures"]
    assert not failures, f"validate-run fails: {failures}"
