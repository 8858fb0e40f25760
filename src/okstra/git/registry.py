"""The worktree registry: each task's branch and folder, and the run that holds each stage."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from okstra.contracts.isolation import TaskPlace
from okstra.contracts.registry import RegisteredTask, StageHolder, WorktreeRegistry
from okstra.git.repository import Repository
from okstra.journal.layout import RunLayout
from okstra.journal.project import okstra_home
from okstra.util import files, locks
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.text import one_line

_MAX_NAME_BYTES = 120  # A file name may have 255 bytes, and git and okstra add suffixes.


class DamagedRegistry(BadInput):
    """The error for a worktree registry that cannot be read, with advice on how to go on."""

    def __init__(self, cause: str) -> None:
        self.detail = f"{registry_file()} cannot be read: {cause}"
        self.fix = (
            "repair it, or move it away: branches and worktrees stay, "
            "and each task goes on under a new branch name"
        )
        super().__init__(f"{self.detail}. To go on, {self.fix}")


def registry_file() -> Path:
    return okstra_home() / "worktrees/registry.json"


def project_folder(repo: Repository) -> Path:
    """Return the folder that holds a project's worktrees.

    Its name has a digest, because one repository may have several projects of the same name.
    """
    digest = hashlib.sha256(bytes(repo.common_dir) + b"\0" + bytes(repo.root)).hexdigest()
    return registry_file().with_name(f"{branch_name(repo.root.name)}-{digest[:8]}")


def read() -> WorktreeRegistry:
    try:
        return WorktreeRegistry.model_validate_json(registry_file().read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return WorktreeRegistry(tasks=[])
    except OSError as error:
        raise DamagedRegistry(error.strerror or str(error)) from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise DamagedRegistry(one_line(f"{where} {fault['msg']}")) from None


@contextmanager
def locked() -> Iterator[WorktreeRegistry]:
    """Lock and read the registry, so that nobody else claims a task or a stage.

    Take this lock before a repository's lock, never after it.
    """
    try:
        registry_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locks.locked(registry_file().with_suffix(".lock")):
            yield read()
    except OSError as error:
        raise BadInput(
            f"{describe_os_error(error)}. Worktrees need OKSTRA_HOME to be a writable folder"
        ) from None


def save(registry: WorktreeRegistry) -> None:
    """Write the registry. The caller must hold its lock."""
    text = registry.model_dump_json(indent=2) + "\n"
    files.write_atomically(registry_file(), text.encode(), durable=True)


def peek_task(repo: Repository, key: str) -> TaskPlace | None:
    task = _find(read(), repo, key)
    return task.place if task and repo.tip(task.place.branch) else None


def claim_task(
    repo: Repository, key: str, wanted_branch: str, anchor: str | None = None
) -> TaskPlace:
    """Return a task's branch and folder.

    A new task, or one whose branch was deleted, gets a branch at `anchor`, or else at HEAD.
    """
    with locked() as registry, repo.locked():
        if task := _find(registry, repo, key):
            if repo.tip(task.place.branch):
                if task.project_root != str(repo.root):
                    task.project_root, task.common_dir = str(repo.root), str(repo.common_dir)
                    save(registry)
                return task.place
            registry.tasks.remove(task)
        place = _new_place(repo, registry, branch_name(wanted_branch), anchor or repo.head())
        registry.tasks.append(
            RegisteredTask(
                project_root=str(repo.root), common_dir=str(repo.common_dir), key=key, place=place
            )
        )
        # Save first. After a kill, an entry with no branch is replaced, but a branch would stay.
        save(registry)
        repo.move_branch(place.branch, place.anchor, was=None)
        return place


def claim_stage(repo: Repository, place: TaskPlace, stage: int, layout: RunLayout) -> str | None:
    """Claim a stage for this run and return None, or return the id of a live run that has it."""
    folder = f"{place.folder}-s{stage}"
    with locked() as registry:
        others = {name: run for name, run in holders(registry).items() if run != layout}
        if folder in others and locks.is_held(others[folder].owner_lock):
            return others[folder].run_id
        for name, run in others.items():
            if not os.path.exists(run.owner_lock):  # The run has been pruned.
                del registry.holders[name]
        registry.holders[folder] = StageHolder(
            project_root=str(layout.root),
            task_key=layout.task_key,
            task_type=layout.task_type,
            seq=layout.seq,
        )
        save(registry)
    return None


def holders(registry: WorktreeRegistry) -> dict[str, RunLayout]:
    return {
        folder: RunLayout(Path(run.project_root), run.task_key, run.task_type, run.seq)
        for folder, run in registry.holders.items()
    }


def branch_name(wanted: str) -> str:
    """Return the nearest name that git accepts and a shell needs no quotes for.

    Letters of any script are kept.
    """
    safe = "".join(
        char if char in "/._" or unicodedata.category(char)[0] in "LMN" else "-"
        for char in unicodedata.normalize("NFC", wanted)
    )
    short = re.sub(r"[-.]{2,}", "-", safe).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    parts = (re.sub(r"(?i)\.(lock)$", r"-\1", part.strip("-.")) for part in short.split("/"))
    name = "/".join(filter(None, parts))
    return name if name.upper() not in ("", "HEAD") else "task"


def tasks_of(registry: WorktreeRegistry, repo: Repository) -> Iterator[RegisteredTask]:
    """Yield the project's tasks, and then those that it registered before it was moved."""
    here = (str(repo.root), str(repo.common_dir))
    yield from (task for task in registry.tasks if (task.project_root, task.common_dir) == here)
    lost = [task for task in registry.tasks if _may_have_moved_here(task, repo)]
    branches = set(repo.branches()) if lost else set()
    for task in lost:
        place = task.place
        if place.branch in branches and repo.is_ancestor(
            place.anchor, f"refs/heads/{place.branch}"
        ):
            yield task


def _may_have_moved_here(task: RegisteredTask, repo: Repository) -> bool:
    """Return whether a task's repository is gone, and held the project at the same path."""
    place_in_it = os.path.relpath(task.project_root, task.common_dir)
    is_alike = place_in_it == os.path.relpath(repo.root, repo.common_dir)
    return is_alike and not os.path.exists(task.common_dir)


def _find(registry: WorktreeRegistry, repo: Repository, key: str) -> RegisteredTask | None:
    return next((task for task in tasks_of(registry, repo) if task.key == key), None)


def _new_place(repo: Repository, registry: WorktreeRegistry, wanted: str, anchor: str) -> TaskPlace:
    parent = project_folder(repo)
    places = [task.place for task in registry.tasks if task.common_dir == str(repo.common_dir)]
    branches = [*repo.branches(), *(place.branch for place in places)]
    folders = [Path(place.folder).name for place in places]
    folders += [path.name for path in parent.glob("*")]
    if any(_belongs_to_task(wanted.rpartition("/")[0], branch) for branch in branches):
        wanted = _flat(wanted)  # A ref cannot lie below another, whatever number it is given.
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    name = next(n for n in names if _is_free(n, branches) and _is_free(_flat(n), folders))
    folder = str(parent / _flat(name))
    return TaskPlace(branch=name, anchor=anchor, folder=folder, prefix=repo.prefix)


def _is_free(name: str, taken: Sequence[str]) -> bool:
    return not any(
        _belongs_to_task(name, other) or _belongs_to_task(other, name) for other in taken
    )


def _belongs_to_task(name: str, task: str) -> bool:
    """Return whether `name` is the task's own, one of its stages', or below either.

    Case is ignored, as some file systems ignore it.
    """
    name, task = name.casefold(), task.casefold()
    return name.startswith(task) and bool(
        re.fullmatch(r"(-s[0-9]+(-c[0-9]+)?)?(/.*)?", name.removeprefix(task))
    )


def _flat(name: str) -> str:
    return name.replace("/", "-")
