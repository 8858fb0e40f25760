"""One run of a scenario in a project of its own, checked after each blow and at its end."""

import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.faults import invariants as must
from tests.faults.descendants import adopting
from tests.faults.forking import ForkingProject

BACKENDS = ("cli-wrapper", "tmux-pane")
RESUME = ("resume", "--json")


class Trial:
    def __init__(self, scenario, descendants):
        self.scenario, self.project, self.descendants = scenario, scenario.project, descendants
        self._users_own = self._look_at_users_own()
        self._earlier_journals = set(self._journals())
        self._moments = []

    @property
    def journal(self):
        """The scenario's own, once it exists. An implementation's plan has one too."""
        return max(set(self._journals()) - self._earlier_journals, default=None)

    def run_unbroken(self):
        for arguments in (self.scenario.arguments, *self.scenario.later_commands):
            done = self.project.okstra(*arguments)
        return done

    def take_stock(self):
        """While no supervisor lives."""
        must.every_file_is_readable(self.project)
        self._moments.append(must.Moment(self.project, self.journal))

    def assert_nothing_runs(self):
        must.no_process_survives(self.descendants)
        must.no_pane_survives(self.project)

    def assert_ended_well(self, done, expected):
        """`done` is the command that took the run to its end."""
        assert done.json.get("status") in ("completed", "failed"), done.stderr
        self.assert_nothing_runs()
        must.result_is_as_if_unbroken(self.result(done), expected)
        must.no_worktree_survives(self.project)
        self.take_stock()
        last, entries = self._moments[-1], must.diary(self.project)
        for moment in self._moments:
            must.nothing_is_lost(moment, last)
        must.completed_jobs_ran_to_their_end(last, entries)
        must.nothing_is_repeated(last.completed, entries)
        must.no_attempts_overlap(entries)
        must.each_call_is_counted_once(self.project)
        must.nothing_starts_in_a_pause(last.events)
        must.users_work_is_untouched(self._users_own, self._look_at_users_own())
        if self.scenario.has_report:
            must.run_is_valid(self.project)

    def result(self, done):
        return {"exit code": done.code, **self.scenario.result(done)}

    def _journals(self):
        return self.project.root.glob(".okstra/tasks/*/runs/*/logs/events-*.jsonl")

    def _look_at_users_own(self):
        return self.scenario.repository.users_own() if self.scenario.repository else {}


@contextmanager
def watched_project(folder):
    """Only in a process that may fork: the soak, or the `warm` fixture's."""
    with adopting() as descendants, closing(ForkingProject(folder.resolve())) as project:
        yield project, descendants


@contextmanager
def trial_of(scenario, backend, folder):
    with watched_project(folder) as (project, descendants):
        project.flags = ["--backend", backend]
        yield Trial(scenario(project), descendants)


class Unbroken(NamedTuple):
    result: dict
    events: list


@cache
def unbroken(scenario):
    """What the scenario comes to when nothing goes wrong."""
    with (
        tempfile.TemporaryDirectory(prefix="unbroken-") as folder,
        trial_of(scenario, BACKENDS[0], Path(folder)) as trial,
    ):
        done = trial.run_unbroken()
        return Unbroken(trial.result(done), must.events_in(trial.journal))
