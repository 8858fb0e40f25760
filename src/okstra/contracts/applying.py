"""The result of `okstra apply`, and the record that makes it all or nothing."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Timestamp


class AppliedFile(Model):
    """A file that `okstra apply` has changed. Its path is from the project root."""

    path: str
    kind: Literal["added", "modified", "deleted"]


class ApplyResult(Model):
    """What `okstra apply` did, or why it changed nothing."""

    ok: bool = True
    status: Literal["applied", "merged", "already-applied", "no-change", "conflict", "refused"]
    run_id: str
    branch: str
    anchor_commit: str
    head_commit: str
    outcome: str
    error: str | None = None
    """Why nothing was changed, and what to do next."""
    files: list[AppliedFile] = Field(default_factory=list)
    conflicts: list[str] = Field(default_factory=list)
    commit: str | None = None
    """The new HEAD, after `--merge`."""
    conditions: list[str] = Field(default_factory=list)
    failures: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    removed_branches: list[str] = Field(default_factory=list)


class Replacement(Model):
    """One file to write or delete. A state is a mode and a digest, or null for no file."""

    path: str
    """The path from the top of the checkout, percent-encoded, as it need not be valid text."""
    before: str | None
    after: str | None
    staged_before: str | None = None
    """With `--merge`, the mode and object id of its index entry, or null if it has none."""
    staged_after: str | None = None


class ApplyIntent(Model):
    """What an apply is about to do. It is on disk, with the originals, before any file changes.

    Once it is carried out, it is kept to tell a second apply what the first one wrote.
    """

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    change: str
    """The last commit of the run's change."""
    at: Timestamp
    folder: str
    """The folder beside this record. It has `old/N` and `new/N` for the file with index N."""
    head: str
    """The commit of HEAD when the apply began."""
    new_head: str | None = None
    """With `--merge`, the commit that HEAD moves to."""
    project: str = ""
    """The project root, encoded as a file's path is. It stays even if it becomes empty."""
    files: list[Replacement]
    new_folders: list[str] = Field(default_factory=list)
    """The folders that the files need, encoded likewise, parents first."""
