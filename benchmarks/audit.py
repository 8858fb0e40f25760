"""The write audit of one attempt in a repository of 20,000 files, against `git status`."""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

from figures import report
from harness import scratch

from okstra.contracts.isolation import Isolation
from okstra.git import write_audit

STATUS = "git status"
_FOLDERS, _FILES_IN_A_FOLDER, _EDITS = 400, 50, 10


def git(folder: Path, *arguments: str) -> str:
    identity = ("-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def make_repository(root: Path) -> str:
    for number in range(_FOLDERS):
        (folder := root / f"src/package_{number}").mkdir(parents=True)
        for file in range(_FILES_IN_A_FOLDER):
            (folder / f"module_{file}.py").write_text(f"VALUE = {number, file}\n" * 40)
    git(root, "init", "--quiet")
    git(root, "add", ".")
    git(root, "commit", "--quiet", "--message=first")
    git(root, "repack", "-adq")
    return git(root, "rev-parse", "HEAD")


def run(turns: int) -> None:
    samples: defaultdict[str, list[float]] = defaultdict(list)
    serial = count()

    @contextmanager
    def timing(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        samples[name].append(1000 * (time.perf_counter() - began))

    def attempt(base: str, edits: int, label: str, before: str) -> str:
        where = Isolation(
            folder=str(folder), branch="okstra/bench", base=base, writes=["src"], changes="commit"
        )
        with timing(before):
            job = f"job-{next(serial)}"
            stay = write_audit.enter(root, where, job, place.path / "kept", was_interrupted=False)
            stay.begin(is_agent=True)
        for number in range(edits):
            (folder / f"src/package_{number}/module_0.py").write_text(f"JOB = {job!r}\n")
        time.sleep(2)  # An agent takes longer still.
        with timing(label):
            audit = stay.audit([], goes_on=False)
        if audit.violations or len(audit.changed) != edits:
            raise SystemExit(f"the audit is wrong: {audit}")
        return audit.commit

    with scratch() as place, mock.patch.dict(os.environ, place.env):
        root, folder = place.path / "repository", place.path / "worktree"
        base = make_repository(root)
        base = attempt(base, _EDITS, "first audit and commit of a worktree", "making the worktree")
        for _ in range(turns):
            git(folder, "status")  # It refreshes the index, so the next is at its fastest.
            with timing(STATUS):
                git(folder, "status")
            base = attempt(base, 0, "audit, no edits", "getting ready for a later job")
            label = f"audit and commit, {_EDITS} edits"
            base = attempt(base, _EDITS, label, "getting ready for a later job")
    report("The write audit, 20,000 files", samples, "ms", versus=STATUS)
