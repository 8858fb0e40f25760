"""Finding the project root and its runs, and reserving a number for a new run."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from okstra.contracts.fields import is_task_key
from okstra.journal.layout import TASKS_DIR, RunLayout
from okstra.util import files, log
from okstra.util.errors import BadInput
from okstra.util.text import nearest, quoted

_JOURNAL_NAME = re.compile(r"events-(.+)-([0-9]+)\.jsonl")
_REPORT_NAME = re.compile(r"final-report-(.+)-([0-9]+)\.data\.json")
_REPORTED_AT = re.compile(rb'"createdAt": ?"([^"]+)"')
_RUN_ID = re.compile(r"(.+)/([^/]+)-([0-9]{1,12})")
_CREATED_AT = re.compile(rb'"ts": ?"([^"]+)"')


def okstra_home() -> Path:
    return files.real_path(os.path.expanduser(os.environ.get("OKSTRA_HOME") or "~/.okstra"))


def find_project_root(given: str | os.PathLike[str] | None = None) -> Path:
    """Return `given`, or else the nearest folder upward that has `.okstra` or `.git`."""
    try:
        root = _project_root(given)
        str(root).encode()
    except FileNotFoundError:
        raise BadInput("the current folder has been deleted") from None
    except UnicodeEncodeError:
        raise BadInput(f"the project's path, {str(root)!a}, is not UTF-8 text") from None
    return root


def _project_root(given: str | os.PathLike[str] | None) -> Path:
    if given is not None:
        if not os.path.isdir(given):
            raise BadInput(f"the project root {quoted(str(given), 300)} is not a folder")
        return files.real_path(given)
    here = Path.cwd()
    # `.git` is a file in a linked worktree and in a submodule, and each is a project of its own.
    upward = (here, *here.parents)
    return next((p for p in upward if is_project(p) or os.path.exists(p / ".git")), here)


def is_project(folder: Path) -> bool:
    """Whether `folder` has a project's `.okstra`, as opposed to okstra's home of the same name."""
    marker = files.real_path(folder / ".okstra")
    if not os.path.isdir(marker) or marker == okstra_home():
        return False
    # okstra's default home may be there although OKSTRA_HOME names another.
    is_default_home = marker == files.real_path(os.path.expanduser("~/.okstra"))
    return not is_default_home or any(os.path.exists(marker / n) for n in ("tasks", "project.json"))


def make_tasks_dir(root: Path) -> Path:
    """Create `.okstra/tasks`, private to the user and with a `.gitignore` of its own."""
    tasks = root / TASKS_DIR
    tasks.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (tasks / ".gitignore").exists():
        tasks.chmod(0o700)
        files.write_atomically(tasks / ".gitignore", b"*\n")
    return tasks


def reserve_run(root: Path, task_key: str, task_type: str) -> RunLayout:
    """Reserve the next run number by creating its empty journal.

    The file is created exclusively, so of two processes that race for a number, one gets the next.
    """
    make_tasks_dir(root)
    first = RunLayout(root, task_key, task_type, 1)
    for folder in first.folders:
        folder.mkdir(parents=True, exist_ok=True)
    taken = [layout.seq for layout in _journals_in(first.journal.parent, root, task_key)]
    # A pruned run leaves its report, which a new run with its number would write over.
    taken += [kept.seq for kept in map(RunLayout.of_file, first.run_dir.glob("reports/*")) if kept]
    for seq in count(max(taken, default=0) + 1):
        layout = RunLayout(root, task_key, task_type, seq)
        with suppress(FileExistsError):
            layout.journal.touch(exist_ok=False)
            break
    layout.errors_log.touch()
    files.sync(layout.journal.parent)
    return layout


def list_runs(root: Path, *, with_pruned: bool = False) -> list[RunLayout]:
    """Return the project's runs, oldest first. A pruned run is one that has only its report."""
    tasks, found = root / TASKS_DIR, dict[RunLayout, bytes | None]()
    for folder, subfolders, _ in os.walk(tasks):
        path = Path(folder)
        if path.parent.name == "runs" and {"logs", "state"} <= set(subfolders):
            subfolders.clear()  # Do not descend into a run dir, which may hold very many files.
            task_key = str(path.parent.parent.relative_to(tasks))
            found |= {run: _created_at(run) for run in _journals_in(path / "logs", root, task_key)}
            for run in _reports_in(path / "reports", root, task_key) if with_pruned else ():
                found[run] = found.get(run) or _reported_at(run)
    dated = [(stamp, layout.seq, layout) for layout, stamp in found.items() if stamp]
    return [layout for _, _, layout in sorted(dated, key=lambda entry: entry[:2])]


def runs_in(run_dir: Path) -> list[RunLayout]:
    """Return the runs that share a run dir, oldest first. Any other folder has none."""
    journals = run_dir.glob("logs/events-*.jsonl")
    layouts = (
        layout for layout in map(RunLayout.of_file, journals) if layout and _created_at(layout)
    )
    return sorted(layouts, key=lambda layout: layout.seq)


def qualified_id(root: Path | str, run_id: str) -> str:
    """Return the id that names a run from any folder, though another project may have the same."""
    return f"{root}:{run_id}"


def find_run(
    root: Path, reference: str | None, *, with_pruned: bool = False, here_only: bool = False
) -> RunLayout:
    """Find a run by its id, the end of its id, or its team-state path. None means the newest.

    The id may be another project's, as `okstra ps` lists it. `here_only` refuses that, for a caller
    that goes on to work in `root`.
    """
    matches = _matching_runs(root, reference, with_pruned=with_pruned)
    if not matches and (owner := _project_of_copy(root)):
        matches = _matching_runs(owner, reference, with_pruned=with_pruned)
    if not matches and reference:
        matches = _runs_elsewhere(root, reference, with_pruned=with_pruned)
        if len(matches) > 1:
            ids = ", ".join(shlex.quote(qualified_id(run.root, run.run_id)) for run in matches)
            raise BadInput(f"several projects have a run {reference}; name one of {ids}")
        if here_only and matches and matches[0].root != root:
            there = shlex.quote(str(matches[0].root))
            raise BadInput(f"{reference} is a run of another project. Add --project-root {there}")
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = ", ".join(layout.run_id for layout in matches)
        raise BadInput(f"{quoted(reference or '')} could be any of {ids}")
    raise BadInput(_no_such_run(root, reference))


def _matching_runs(
    root: Path, reference: str | None, *, with_pruned: bool = False
) -> list[RunLayout]:
    if reference is not None and (named := _named_run(root, reference)):
        return [named]
    runs = list_runs(root, with_pruned=with_pruned)
    if reference is None:
        return runs[-1:]
    exact = [run for run in runs if run.run_id == reference]
    return exact or [run for run in runs if run.run_id.endswith(f"/{reference}")]


def _runs_elsewhere(root: Path, reference: str, *, with_pruned: bool) -> list[RunLayout]:
    """The runs that a qualified id can mean, or a whole id that this project has never had."""
    from okstra.journal import active_runs  # Imported late: it imports this module.

    if readings := _readings_of(reference):
        for project, run_id in readings:
            if matches := _matching_runs(project, run_id, with_pruned=with_pruned):
                return matches
        if existing := next((each for each in readings if os.path.isdir(each[0])), None):
            raise BadInput(_no_such_run(*existing))
        raise BadInput(
            f"there is no folder {quoted(str(readings[0][0]), 300)}. "
            "If the project was moved, put its new path before the colon"
        )
    own = layout_of(root, reference)
    if own is None or own.report_data.exists() or reference in active_runs.deleted_runs(root):
        return []
    # Whoever has named another project than the current folder's means no third one.
    return active_runs.runs_on_machine(reference) if root == current_project() else []


def _readings_of(reference: str) -> list[tuple[Path, str]]:
    """Each project and run that a qualified id may stand for, since both may have colons."""
    if not reference.startswith(("/", "~")):
        return []
    cuts = [at for at, char in enumerate(reference) if char == ":"][:16]
    return [
        (files.real_path(os.path.expanduser(reference[:at])), reference[at + 1 :]) for at in cuts
    ]


def run_qualified_by(reference: str) -> RunLayout | None:
    """Return the run that a qualified id names. None for any other text."""
    for root, run_id in _readings_of(reference):
        if len(matches := _matching_runs(root, run_id, with_pruned=True)) == 1:
            return matches[0]
    return None


def current_project() -> Path | None:
    """Return the project of the current folder, or None if that folder is of no use."""
    with log.suppress(BadInput, OSError):
        return find_project_root()
    return None


def id_to_type(root: Path, run_id: str) -> str:
    """Return a run's id for a command line. It is qualified if it may mean another run here."""
    from okstra.journal import active_runs  # Imported late: it imports this module.

    if (here := current_project()) == root:
        return shlex.quote(run_id)
    is_taken = here is not None and run_by_id(here, run_id)
    is_plain = not is_taken and [run.root for run in active_runs.runs_on_machine(run_id)] == [root]
    return shlex.quote(run_id if is_plain else qualified_id(root, run_id))


def with_id_to_type(advice: str, root: Path, run_id: str) -> str:
    """Make the commands in a run's stored message mean that run from the current folder too."""
    plain = f"(?:{re.escape(run_id)}|{re.escape(shlex.quote(run_id))})"
    command = f"(okstra [a-z-]+ |--run ){plain}(?![^`\\s])"
    return re.sub(command, lambda found: found[1] + id_to_type(root, run_id), advice)


def _project_of_copy(root: Path) -> Path | None:
    """Return the real project, if `root` is a copy or a worktree that okstra made for a worker."""
    is_worktree = root.is_relative_to(okstra_home() / "worktrees")
    within_run = os.environ.get("OKSTRA_RUN_DIR", "") if is_worktree else str(root)
    project, marker, _ = within_run.rpartition(f"/{TASKS_DIR}/")
    return Path(project or "/") if marker else None


def _no_such_run(root: Path, reference: str | None) -> str:
    """Word the error for a run that was not found, with the likeliest way to reach it."""
    from okstra.journal.active_runs import deleted_runs  # Imported late: it imports this module.

    for run_id in reversed(deleted_runs(root)):
        if reference is None or f"/{run_id}".endswith(f"/{reference}"):
            return (
                f"the files of {run_id} were deleted before it had finished, as by "
                "`git clean -fdx`, so it cannot go on. Start it again, and clean with "
                "`git clean -fdx -e .okstra`"
            )
    runs, above = list_runs(root), _hint_at_runs_above(root, reference)
    if reference is None or not runs:
        return f"there is no run in {root}; {above or 'start one with `okstra review`'}"
    unknown = f"no run is named {quoted(reference, 300)}"
    if above:
        return f"{unknown} in {root}; {above}"
    if re.fullmatch(r"[Ff]-?\d+", reference):
        return (
            f"{unknown}. That is a finding's id, which is for `okstra show` and `okstra fix`. "
            "Leave it out to take the newest run"
        )
    guess = nearest(reference, (layout.run_id for layout in runs))
    hint = f'Did you mean "{guess}"?' if guess else "`okstra status --all` lists them"
    return f"{unknown}. {hint}"


def _hint_at_runs_above(root: Path, reference: str | None) -> str | None:
    """Say how to reach the run, if a project that encloses this one has it."""
    for parent in filter(is_project, root.parents):
        if _matching_runs(parent, reference):
            what = "runs" if reference is None else "that run"
            return f"a folder above has {what}, so add `--project-root {shlex.quote(str(parent))}`"
    return None


def layout_of(root: Path, run_id: str) -> RunLayout | None:
    """Return the layout for a well-formed run id, whether or not that run exists."""
    match = _RUN_ID.fullmatch(run_id)
    if match is None or not is_task_key(match[1]):
        return None
    return RunLayout(root, match[1], match[2], int(match[3]))


def run_by_id(root: Path, run_id: str) -> RunLayout | None:
    layout = layout_of(root, run_id)
    return layout if layout and _created_at(layout) else None


def run_of_file(path: Path) -> RunLayout | None:
    """Return the run that `path` belongs to, if its journal still exists."""
    layout = RunLayout.of_file(path)
    return layout if layout and _created_at(layout) else None


def _named_run(root: Path, reference: str) -> RunLayout | None:
    for base in (Path(), root):
        layout = RunLayout.of_team_state(base / reference)
        if layout and _created_at(layout):
            return layout
    return run_by_id(root, reference)


def _journals_in(logs: Path, root: Path, task_key: str) -> Iterator[RunLayout]:
    for match in filter(None, map(_JOURNAL_NAME.fullmatch, os.listdir(logs))):
        yield RunLayout(root, task_key, match[1], int(match[2]))


def _reports_in(reports: Path, root: Path, task_key: str) -> Iterator[RunLayout]:
    names = os.listdir(reports) if reports.is_dir() else []
    for match in filter(None, map(_REPORT_NAME.fullmatch, names)):
        yield RunLayout(root, task_key, match[1], int(match[2]))


def _reported_at(layout: RunLayout) -> bytes | None:
    """Like `_created_at`, but from the report, which is all that `prune` leaves of a run."""
    with log.suppress(OSError), layout.report_data.open("rb") as data:
        return next((match[1] for line in data if (match := _REPORTED_AT.search(line))), b"0")
    return None


def _created_at(layout: RunLayout) -> bytes | None:
    """Return the first event's time as sortable text, or None if the run is only reserved."""
    with log.suppress(OSError), layout.journal.open("rb") as journal:
        if (line := journal.readline(64 * 1024)).endswith(b"\n"):
            # A damaged journal is still a run: opening it says what is wrong.
            return match[1] if (match := _CREATED_AT.search(line)) else b"?"
    return None
