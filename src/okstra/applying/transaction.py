"""Changing several files of a checkout all at once or not at all, whatever is killed meanwhile.

The new files and copies of the old ones lie ready in the git dir, and an intent record lists them.
A writer in a session of its own then renames them into place, so a kill of the command does not
stop it. If a step fails, or the writer itself dies, `recover` undoes what the record lists.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError

from okstra.applying import AREA, LOCK, RECORD
from okstra.applying.entries import (
    decoded,
    encoded,
    files_below,
    index_entries,
    lstat_in_checkout,
    put,
    remove_if_empty,
    set_entries,
    state_of,
)
from okstra.contracts.applying import ApplyIntent, Replacement
from okstra.git.command import git, git_bytes, git_holding, git_or_none
from okstra.git.worktree_admin import delete
from okstra.process.bootstrap import PYTHON
from okstra.util import files, locks, log
from okstra.util.errors import OkstraError, describe_os_error
from okstra.util.text import join_limited, one_line

_RECORDS_KEPT = 100


class Refused(OkstraError):
    """A change cannot be applied as things are. The message gives the cause and the next step."""


@dataclass(frozen=True, slots=True)
class Transaction:
    """The lock on a checkout, with the steps that change its files and recover from a crash."""

    top: Path
    area: Path
    """The folder in the git dir that has the record, the originals and the new files."""
    lock: int

    @classmethod
    @contextmanager
    def begin(cls, top: Path, git_dir: Path) -> Iterator["Transaction"]:
        """Wait for any other apply in this checkout to end, and for its writer."""
        (area := git_dir / AREA).mkdir(mode=0o700, exist_ok=True)
        (area / "git.lock").touch()  # Made now, so that undoing needs no room on the disk.
        lock = os.open(area / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            locks.acquire(lock, area / LOCK)
            yield cls(top, area, lock)
        finally:
            os.close(lock)  # It is not unlocked, so a writer that is still at work keeps it.

    @property
    def record(self) -> Path:
        return self.area / RECORD

    def new_folder(self) -> Path:
        """Make a folder for one apply, since the git of a killed one may still write in its own."""
        return Path(tempfile.mkdtemp(dir=self.area, prefix="files-"))

    def commit(self, intent: ApplyIntent) -> None:
        """Carry an intent out. Raises `Refused` if that failed and was undone."""
        folder = self.area / intent.folder
        for kept in (folder / "old", folder / "new"):
            for path in (*kept.iterdir(), kept):
                if not path.is_symlink():
                    files.sync(path)
        files.sync(folder)
        files.write_atomically(self.record, intent.model_dump_json(indent=1).encode(), durable=True)
        if failure := self.write_in_subprocess():
            has_landed = self._has_landed(intent)
            self.recover()
            if not has_landed:
                raise Refused(f"{failure}. Remove the cause, and run `okstra apply` again")

    def write_in_subprocess(self) -> str | None:
        """Run `write` in a process that no signal to this one or to its group reaches."""
        writer = subprocess.Popen(
            [*PYTHON, "-P", "-m", __name__, str(self.top), str(self.area), str(self.lock)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[self.lock],
            start_new_session=True,
        )
        said = writer.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        if writer.returncode == 0:
            return None
        return one_line(said, 600) or "the process that wrote the files was killed"

    def write(self) -> str | None:
        """Do what the record says, and then tidy up or undo it. Return why it failed, if it did."""
        failure = None
        try:
            self._replace_files()
        except OSError as error:
            failure = describe_os_error(error)
        except OkstraError as error:
            failure = str(error)
        with log.suppress(OkstraError, OSError):  # The record stays, so this is tried again.
            self.recover()
        return failure

    def recover(self) -> list[str]:
        """Undo an apply that was cut short, or tidy up after one that had landed. Return notes."""
        if (intent := self._read()) is None:
            return []
        with locks.locked(self.area / "git.lock"):  # A dead writer's git may still be running.
            try:
                if self._has_landed(intent):
                    self._finish(intent)
                    return []
                notes = self._undo(intent)
            except (OSError, OkstraError) as error:
                cause = describe_os_error(error) if isinstance(error, OSError) else error
                raise OkstraError(
                    f"the apply of {intent.run_id} is half done, and cannot be undone: {cause}. "
                    "Remove the cause, and run `okstra apply` again. "
                    f"Your files as they were are safe in {self.area / intent.folder}/old"
                ) from None
        self.record.unlink()
        files.sync(self.area)
        return notes

    def delete_old_copies(self) -> None:
        """Delete the folders of earlier applies, unless a record still needs its originals."""
        if not self.record.exists():
            for folder in self.area.glob("files-*"):
                with log.suppress(OSError):
                    delete(folder)
        for record in sorted(self.area.glob("applied-*"), key=os.path.getmtime)[:-_RECORDS_KEPT]:
            record.unlink()

    def earlier(self, change: str) -> ApplyIntent | None:
        """Return the record of the last time that a change was applied to this checkout."""
        with log.suppress(OSError, ValidationError):
            record = self.area / f"applied-{change}.json"
            return ApplyIntent.model_validate_json(record.read_bytes())
        return None

    def _read(self) -> ApplyIntent | None:
        try:
            return ApplyIntent.model_validate_json(self.record.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise Refused(
                f"an earlier apply was cut short, and its record {self.record} is damaged or from "
                "a newer okstra. Upgrade okstra. Or compare your files with the originals in "
                f"{self.area}/files-*/old, and then delete the record"
            ) from None

    def _replace_files(self) -> None:
        intent = self._read()
        assert intent, "the writer is started once the record is written"
        folder = self.area / intent.folder
        # Deletions come first, since a file may give way to a folder, or a folder to a file.
        for number, file in sorted(enumerate(intent.files), key=lambda f: f[1].after is not None):
            if file.before == file.after:
                continue
            if state_of(self.top, name := decoded(file.path)) != file.before:
                raise OkstraError(f"{name} was edited while the change was being applied")
            source = folder / f"new/{number}" if file.after else None
            put(self.top, name, source, _temporary_name(intent))
        self._sync_folders(intent)
        if intent.new_head:
            with git_holding(self.area / "git.lock"):
                set_entries(
                    self.top, ((unquote_to_bytes(f.path), f.staged_after) for f in intent.files)
                )
                reason = f"okstra apply --merge {intent.run_id}"
                git(self.top, "update-ref", "-m", reason, "HEAD", intent.new_head, intent.head)

    def _has_landed(self, intent: ApplyIntent) -> bool:
        if intent.new_head is None:
            # Deletions come first, so all is done once the last new file has left its folder.
            if any(file.after for file in intent.files):
                return not any((self.area / intent.folder).glob("new/*"))
            return not any(state_of(self.top, decoded(file.path)) for file in intent.files)
        question = ("merge-base", "--is-ancestor", intent.new_head, "HEAD")
        return self._has_commit(intent.new_head) and git_or_none(self.top, *question) is not None

    def _has_commit(self, commit: str) -> bool:
        """Whether git still has a commit. A record may lie for long enough that it is pruned."""
        return bool(git_or_none(self.top, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}"))

    def _finish(self, intent: ApplyIntent) -> None:
        """Remove the folders that deletions have emptied, as git does, and file the record away."""
        staying = self.top / decoded(intent.project)
        for file in (file for file in intent.files if file.after is None):
            for parent in (self.top / decoded(file.path)).parents:
                if staying.is_relative_to(parent) or not remove_if_empty(parent):
                    break
        if intent.new_head:
            with log.suppress(OkstraError):  # The new entries lack only their cached file times.
                git(self.top, "update-index", "-q", "--ignore-submodules", "--refresh")
        self.record.replace(self.area / f"applied-{intent.change}.json")

    def _undo(self, intent: ApplyIntent) -> list[str]:
        """Put back each file that is as the apply left it. One that the user has touched stays."""
        listing = ("diff-tree", "-r", "-z", "--name-only", intent.head, "HEAD", "--")
        names = git_bytes(self.top, *listing) if self._has_commit(intent.head) else b""
        committed = set(map(encoded, names.split(b"\0")))
        if intent.new_head:
            self._unstage([file for file in intent.files if file.path not in committed])
        edited = [
            number
            for number, file in sorted(enumerate(intent.files), key=lambda f: bool(f[1].before))
            if not self._restore(intent, number, is_committed=file.path in committed)
        ]
        for path in reversed(intent.new_folders):
            remove_if_empty(self.top / decoded(path))
        self._sync_folders(intent)
        undone = f"An apply of {intent.run_id} had been cut short, so it was undone first."
        return [undone, self._keep_originals(intent, edited)] if edited else [undone]

    def _restore(self, intent: ApplyIntent, number: int, *, is_committed: bool) -> bool:
        """Undo the apply in one file. Return False if the user has built on it since."""
        file, folder = intent.files[number], self.area / intent.folder
        name, temporary = decoded(file.path), _temporary_name(intent)
        if lstat_in_checkout(self.top, leftover := str(Path(name).with_name(temporary))):
            (self.top / leftover).unlink()
        original = folder / f"old/{number}" if file.before else None
        now = state_of(self.top, name)
        # If the original is gone, an earlier try at undoing has put it back.
        if now == file.before or (original and not os.path.lexists(original)):
            return True
        if now == file.after and not (is_committed or self._is_taken(name, file)):
            put(self.top, name, original, temporary)
            return True
        return os.path.lexists(folder / f"new/{number}")  # The apply had not come to it.

    def _keep_originals(self, intent: ApplyIntent, numbers: list[int]) -> str:
        """Keep what could not be put back, since it may be the only copy of an uncommitted edit."""
        kept = self.area / f"kept-{intent.folder}"
        names = {number: decoded(intent.files[number].path) for number in numbers}
        for number, name in names.items():
            if os.path.lexists(original := self.area / intent.folder / f"old/{number}"):
                (kept / name).parent.mkdir(parents=True, exist_ok=True)
                original.replace(kept / name)
        return (
            f"You have changed {join_limited(sorted(names.values()))} since. That was left as it "
            "is, and may hold a part of that change."
        ) + (f" The versions from before that apply are in {kept}." if kept.exists() else "")

    def _is_taken(self, name: str, file: Replacement) -> bool:
        """Whether something new is where a deleted file was, or where one of its folders was."""
        if file.after:
            return False
        in_the_way = (state_of(self.top, str(parent)) for parent in Path(name).parents[:-1])
        return any(in_the_way) or any(files_below(self.top / name))

    def _unstage(self, changed: list[Replacement]) -> None:
        staged = index_entries(self.top)
        by_name = {unquote_to_bytes(file.path): file for file in changed}
        entries = [
            (name, file.staged_before)
            for name, file in by_name.items()
            if staged.get(name) == file.staged_after != file.staged_before
        ]
        if entries:
            set_entries(self.top, entries)

    def _sync_folders(self, intent: ApplyIntent) -> None:
        for parent in {p for file in intent.files for p in Path(decoded(file.path)).parents}:
            with suppress(FileNotFoundError, NotADirectoryError):
                if not (self.top / parent).is_symlink():
                    files.sync(self.top / parent)


def _temporary_name(intent: ApplyIntent) -> str:
    """Name the copy that lies beside a file for a moment, if the git dir is on another disk."""
    return f".okstra-{intent.folder}"


if __name__ == "__main__":
    sys.exit(Transaction(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])).write())
