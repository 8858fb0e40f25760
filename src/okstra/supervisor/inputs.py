"""What an attempt gets from the jobs that it depends on: a list of their results, or the text."""

import json
import os
import shutil
from pathlib import Path

from okstra.journal.layout import RunLayout
from okstra.journal.project import okstra_home
from okstra.journal.state import JobState, RunState
from okstra.observe.results import MissingResult, read_result, result_of
from okstra.providers import quoted_results
from okstra.providers.base import Provider
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.providers.placeholders import MAX_ARGUMENT_BYTES
from okstra.providers.settings import CannotStart
from okstra.supervisor.context import RunContext
from okstra.util import files
from okstra.util.text import digest_of

_FRAME_BYTES = 40_000
"""The room that results leave for the notes that may be added to a prompt."""


def folder_name(layout: RunLayout, state: RunState, worker_id: str) -> str:
    """Name the folder of copies. All attempts share the name, since a session remembers it."""
    return digest_of(f"{layout.journal} {state.created_at} {worker_id}")[:16]


def _make_searchable(folder: Path) -> None:
    """Make it an empty repository, so that the ignore rules of one around it do not count."""
    for name in ("objects", "refs"):
        (folder / ".git" / name).mkdir(parents=True)
    (folder / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (folder / ".gitignore").write_text("!*\n")  # This outranks the user's global rules.


class AttemptInputs:
    """The inputs of one attempt. Every method blocks.

    Results that are too long for the prompt are copied to a folder outside the project, because
    the CLIs' tools skip what git ignores, and a worktree has no .okstra/tasks at all.
    """

    def __init__(self, run: RunContext, job: JobState, provider: Provider | None) -> None:
        self._run, self._job, self._provider = run, job, provider
        self._members = list(job.conversation.members) if job.conversation else [job]
        self.list_path: str | None = None
        """The file for $OKSTRA_INPUTS, once it is written."""
        self.folder: Path | None = None
        """The folder of copies that the agent must be allowed to read, if there is one."""
        self._sections: dict[JobState, str] = {}

    @property
    def is_slow(self) -> bool:
        """Whether `prepare` is worth a thread. For a command in a chain, it is one small write."""
        names = self._job.plan.depends_on
        is_long = len(names) > 100 or any(name in self._run.state.groups for name in names)
        return is_long or self._job.plan.inputs

    def prepare(self) -> None:
        """Write the files. Raises `CannotStart` if a result that the job is owed has gone."""
        job = self._job
        if job.plan.depends_on:
            self.list_path = self._write_list()
        # A follow-up may look again at what an earlier turn was given.
        for turn in self._members:
            if turn.plan.inputs and (turn is job or turn.attempt):
                try:
                    self._sections[turn] = self._quote(turn) or self._copy(turn)
                except MissingResult as error:
                    if turn is job:
                        raise CannotStart(str(error), "run that job again") from None
                    self._sections[turn] = f"[Its input is not complete any more: {error}.]"

    def added_to(self, prompt: str, turn: JobState) -> str:
        """Return the prompt of this job or of an earlier turn, with its inputs if it takes any."""
        return "\n\n".join(filter(None, (prompt, self._sections.get(turn))))

    def clear_away(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _write_list(self) -> str:
        """Jobs with the same dependencies share a list, or two big groups would fill the disk."""
        run, names = self._run, self._job.plan.depends_on
        path = str(run.layout.state_file(f"inputs-{digest_of('/'.join(names))[:16]}"))
        if path not in run.input_lists:
            listed = [
                {
                    "workerId": job.id,
                    "item": job.plan.item,
                    "resultPath": str(result_of(run.layout, job.last_successor.plan)),
                }
                for job in run.state.dependencies_of(self._job)
            ]
            files.write_atomically(path, json.dumps(listed, ensure_ascii=False).encode() + b"\n")
            if self.is_slow:
                run.input_lists.add(path)
        return path

    def _quote(self, turn: JobState) -> str | None:
        """Return the results as text, or None if they do not fit beside the task."""
        run, limit = self._run, MAX_PROMPT_CHARACTERS
        if self._provider and self._provider.needs_prompt_text:
            limit = min(limit, MAX_ARGUMENT_BYTES)
        task = files.stat_or_none(run.layout.prompt_source(turn.plan.prompt_digest or ""))
        room = left = limit - _FRAME_BYTES - (task.st_size if task else 0)
        results = []
        for job in run.state.dependencies_of(turn):
            parts = []
            for part in read_result(run.layout, job.last_successor, run.environments):
                parts.append(part.replace("\0", "\ufffd"))
                if (left := left - len(part)) < 0:
                    return None
            results.append(quoted_results.QuotedResult(job.id, job.plan.item, "".join(parts)))
        text = quoted_results.in_the_prompt(results)
        return text if len(text.encode()) <= room else None

    def _copy(self, turn: JobState) -> str:
        run, first = self._run, self._members[0]
        if self.folder is None:
            name = folder_name(run.layout, run.state, first.id)
            self.folder = files.real_path(okstra_home()) / "inputs" / name
            self.clear_away()  # A killed attempt leaves it behind.
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700)
            _make_searchable(self.folder)
        (folder := self.folder / str(self._members.index(turn) + 1)).mkdir()
        jobs = run.state.dependencies_of(turn)
        with (folder / quoted_results.INDEX_FILE).open("w", encoding="utf-8") as index:
            for number, job in enumerate(jobs, 1):
                path = folder / f"{number:0{len(str(len(jobs)))}}-{job.id}.md"
                with path.open("w", encoding="utf-8", newline="") as copy:
                    copy.writelines(read_result(run.layout, job.last_successor, run.environments))
                entry = {"file": path.name, "workerId": job.id, "item": job.plan.item}
                entry_text = json.dumps(
                    entry | {"bytes": os.path.getsize(path)}, ensure_ascii=False
                )
                index.write(f"{entry_text}\n")
        return quoted_results.in_files(len(jobs), str(folder))
