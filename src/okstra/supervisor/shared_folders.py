"""Noticing changes in the folders that a batch's agents share, where none can be blamed."""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.base import FORMAT_VERSION
from okstra.git import shared_folder
from okstra.git.command import GitError
from okstra.git.file_stats import printable_path
from okstra.journal.project import okstra_home
from okstra.journal.state import BatchState, JobState
from okstra.providers.registry import provider_named
from okstra.supervisor.context import RunContext
from okstra.util import files
from okstra.util.text import one_line
from okstra.util.threads import in_thread

_MAX_PATHS = 200
_MAX_FOLDERS = 64
"""Each costs two runs of `git status`. Past this many, the project is watched in their place."""

_Snapshots = dict[str, shared_folder.FolderSnapshot | None]


class SharedFolders:
    """Snapshots of the folders that a batch's agents work in, which are compared at its end."""

    def __init__(self, run: RunContext, batch: BatchState) -> None:
        self._run, self._batch, self._root = run, batch, run.layout.root
        self._file = run.layout.state_file(f"folders-{batch.number}")
        self._before: _Snapshots = {}

    async def take_snapshots(self) -> None:
        """Take snapshots, or keep a killed supervisor's, since its agents may have written."""
        if agents := list(filter(self._is_agent, self._batch.jobs)):
            self._before = await in_thread(self._load_or_take, agents)

    async def report(self) -> None:
        """Record what has changed since the snapshots. Only the first call does anything."""
        before, self._before = self._before, {}
        if before:
            jobs = list(self._run.state.jobs.values())
            if events := await in_thread(self._compare, before, jobs):
                await self._run.recorder.record(*events)
            self._file.unlink(missing_ok=True)

    def _is_agent(self, job: JobState) -> bool:
        defined = self._batch.plan.providers
        names = (route.provider for route in job.routes)
        return any(not provider_named(name, defined.get(name)).is_analyser for name in names)

    def _load_or_take(self, agents: list[JobState]) -> _Snapshots:
        with suppress(FileNotFoundError, ValueError, KeyError):
            return dict(json.loads(self._file.read_bytes())["folders"])
        is_isolated = any(job.plan.isolation for job in agents)
        folders = {"." if job.plan.isolation else job.plan.cwd for job in agents}
        snapshots = {
            folder: shared_folder.take(
                self._root / folder, whole_checkout=is_isolated and folder == "."
            )
            for folder in (sorted(folders) if len(folders) <= _MAX_FOLDERS else ["."])
        }
        stored = {"schemaVersion": FORMAT_VERSION, "folders": snapshots}
        files.write_atomically(self._file, json.dumps(stored).encode())
        return snapshots

    def _compare(self, before: _Snapshots, jobs: list[JobState]) -> list[ev.FolderChanged]:
        @cache  # It grows with the run, and most batches change nothing.
        def expected() -> set[str]:
            results = {job.plan.result_path for job in jobs if job.plan.result_path}
            return {os.path.realpath(self._root / path) for path in results}

        home, events = os.path.join(os.path.realpath(okstra_home()), ""), []
        for folder, snapshot in before.items():
            place, paths = files.real_path(self._root / folder), []
            try:
                for path in shared_folder.changed_since(snapshot, place) if snapshot else []:
                    file = os.path.normpath(place / path)
                    if not (file in expected() or file.startswith(home) or _is_our_output(file)):
                        paths.append(printable_path(path))
                        expected().add(file)  # One folder may lie in another.
            except (GitError, OSError) as error:
                paths = [
                    f"(anything: it could not be compared: {printable_path(one_line(str(error)))})"
                ]
            if more := paths[_MAX_PATHS:]:
                paths[_MAX_PATHS:] = [f"(and {len(more):,} more)"]
            if paths:
                events.append(
                    ev.FolderChanged(batch=self._batch.number, folder=folder, paths=paths)
                )
        return events


def _is_our_output(file: Path | str) -> bool:
    """As after `okstra dispatch jobs.json > run.log`."""
    with suppress(OSError):
        return any(os.path.samestat(os.stat(file), os.fstat(stream)) for stream in (1, 2))
    return False
