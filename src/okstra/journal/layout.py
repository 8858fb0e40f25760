"""The layout of a run's folder: the path of each of its files."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okstra.util.files import real_path

TASKS_DIR = ".okstra/tasks"
REPORT_FORMATS = ("md", "html", "sarif")
DATA_SUFFIX = ".data.json"
_RUN_DIR = r"(?s)(?P<root>.*)/\.okstra/tasks/(?P<key>.+)/runs/(?P<type>[^/]+)"
_TEAM_STATE = re.compile(_RUN_DIR + r"/state/team-state-(?P=type)-(?P<seq>[0-9]+)\.json")
_ANY_FILE = re.compile(_RUN_DIR + r"/[^/]+/[^/]+-(?P=type)-(?P<seq>[0-9]+)\.[^/]+")


class WorkerPaths(NamedTuple):
    """The paths of one worker's files. They are strings, since `Path` is slow for a big run."""

    prompt: str
    log: str
    status: str
    result: str
    audit: str
    errors: str


def attempt_name(path: str, attempt: int) -> str:
    """Return the name under which an earlier attempt's file is kept."""
    suffix = ".status.json" if path.endswith(".status.json") else path[path.rindex(".") :]
    return f"{path.removesuffix(suffix)}.attempt-{attempt}{suffix}"


def data_path(report: Path) -> Path:
    """Return a report's data file, given that file or any rendering of the report."""
    return report.with_suffix(DATA_SUFFIX) if report.suffix[1:] in REPORT_FORMATS else report


def beside(data: Path, suffix: str) -> Path:
    """The file next to a report's data file that has the same name, and ends in `suffix`."""
    return data.with_name(f"{data.name.removesuffix(DATA_SUFFIX).removesuffix('.json')}.{suffix}")


def stored_path(root: Path, path: Path) -> str:
    """Return a path for storing: project-relative if possible, so that the project can be moved."""
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


@dataclass(frozen=True)
class RunLayout:
    """The identity of a run, and the paths of its files.

    Runs of one task and type share a folder, the run dir. Their files are told apart by a suffix
    such as `dispatch-001`.
    """

    root: Path
    task_key: str
    task_type: str
    seq: int
    part: str = field(default="", compare=False)
    """The name of an inner workflow, whose snapshot, copies and state files lie apart."""

    @classmethod
    def of_team_state(cls, path: Path) -> "RunLayout | None":
        return cls._matching(_TEAM_STATE, path)

    @classmethod
    def of_file(cls, path: Path) -> "RunLayout | None":
        """Return the run that a file belongs to, judging by its folder and its name alone."""
        return cls._matching(_ANY_FILE, path)

    @classmethod
    def _matching(cls, pattern: re.Pattern[str], path: Path) -> "RunLayout | None":
        if (match := pattern.fullmatch(str(real_path(path)))) is None:
            return None
        return cls(Path(match["root"] or "/"), match["key"], match["type"], int(match["seq"]))

    @cached_property
    def suffix(self) -> str:
        return f"{self.task_type}-{self.seq:03d}"

    @cached_property
    def run_id(self) -> str:
        return f"{self.task_key}/{self.suffix}"

    @cached_property
    def relative_dir(self) -> str:
        return f"{TASKS_DIR}/{self.task_key}/runs/{self.task_type}"

    @cached_property
    def run_dir(self) -> Path:
        return self.root / self.relative_dir

    @cached_property
    def journal(self) -> Path:
        return self.run_dir / f"logs/events-{self.suffix}.jsonl"

    @property
    def errors_log(self) -> Path:
        return self.run_dir / f"logs/errors-{self.suffix}.jsonl"

    @property
    def supervisor_log(self) -> Path:
        return self.run_dir / f"logs/supervisor-{self.suffix}.log"

    @property
    def on_finish_log(self) -> Path:
        return self.run_dir / f"logs/on-finish-{self.suffix}.log"

    def on_finish_ticket(self, seq: int) -> Path:
        """A file that exists from just before that `on-finish.started` until the command starts."""
        return self.run_dir / f"state/on-finish-{seq}-{self.suffix}.ticket"

    @cached_property
    def team_state(self) -> Path:
        return self.run_dir / f"state/team-state-{self.suffix}.json"

    @cached_property
    def index(self) -> Path:
        return self.run_dir / f"state/index-{self.suffix}.cache"

    @property
    def environments(self) -> Path:
        return self.run_dir / f"state/env-{self.suffix}.json"

    @cached_property
    def owner_lock(self) -> Path:
        return self.run_dir / f"state/owner-{self.suffix}.lock"

    @property
    def workers_lock(self) -> Path:
        return self.run_dir / f"state/workers-{self.suffix}.lock"

    @property
    def lead_pane_records(self) -> list[Path]:
        """The files that name the lead's pane: one for the run dir's newest run, one for this."""
        return [self.run_dir / f"state/lead-pane{name}.id" for name in ("", f"-{self.suffix}")]

    @property
    def report_data(self) -> Path:
        return self.run_dir / f"reports/final-report-{self.suffix}.data.json"

    @property
    def packet(self) -> Path:
        return self.run_dir / f"prompts/{self.suffix}" / self.part / "analysis-packet.md"

    @property
    def frozen_store(self) -> Path:
        """The git object store that holds this run's snapshot of the project."""
        return self.run_dir / f"state/frozen-{self.suffix}" / self.part

    @property
    def answer_folders(self) -> list[Path]:
        """The folders that hold what workers were asked and have answered."""
        return [self.run_dir / name for name in ("worker-results", "logs", "prompts", "reports")]

    @property
    def checkouts(self) -> Path:
        """The folder of temporary copies of the snapshot, which is removed when the run ends."""
        return self.run_dir / f"checkouts/{self.suffix}" / self.part

    @property
    def review_is_ready(self) -> Path:
        """A marker file that exists while the copy that reviewers read is complete."""
        return self.checkouts / "review.ready"

    @property
    def conformance(self) -> Path:
        """The folder of the conformance manifest, and of each stage's result."""
        return self.run_dir / f"state/conformance-{self.suffix}"

    def folder(self, cwd: str) -> Path:
        """Return the folder that a job runs in. The usual case avoids a slow join of paths."""
        return self.root if cwd == "." else self.root / cwd

    def state_file(self, name: str) -> Path:
        name = f"{self.part}-{name}" if self.part else name
        return self.run_dir / f"state/{name}-{self.suffix}.json"

    @property
    def folders(self) -> list[Path]:
        names = ("logs", "state", "prompts", "prompts/sources", "worker-results")
        return [self.run_dir / name for name in names]

    def prompt_source(self, digest: str) -> Path:
        """Return the file of a prompt as it was dispatched. Jobs with the same prompt share it."""
        return self.run_dir / f"prompts/sources/{digest}.md"

    def worker(self, worker_id: str, *, absolute: bool = False) -> WorkerPaths:
        """Return a worker's paths, from the project root unless `absolute`."""
        folder, suffix = str(self.run_dir) if absolute else self.relative_dir, self.suffix
        prompt = f"{folder}/prompts/{worker_id}-prompt-{suffix}"
        results = f"{folder}/worker-results/{worker_id}"
        return WorkerPaths(
            f"{prompt}.md",
            f"{prompt}.log",
            f"{prompt}.status.json",
            f"{results}-{suffix}.md",
            f"{results}-audit-{suffix}.md",
            f"{results}-errors-{suffix}.json",
        )
