"""Builds commits that hold only a part of a change, without touching any checkout or index."""

from okstra.git.command import git, git_bytes
from okstra.git.diffs import DiffEntry, TreeEntry, read_entries
from okstra.git.repository import Repository
from okstra.git.stored_trees import TreeEdits, edited_tree

_PLAIN_FILE = "100"


def changed_files(repo: Repository, base: str, head: str) -> dict[str, DiffEntry]:
    """Return the changed files by their path in the project. A renamed one is there twice."""
    listing = git_bytes(repo.top, "diff-tree", "-r", "-z", "--no-renames", "--raw", base, head)
    return {repo.project_path(entry.path): entry for entry in read_entries(listing)}


def lines_of(repo: Repository, entry: TreeEntry | None) -> list[bytes] | None:
    """Return a file's lines with their ends, or None if it is absent, a link or a submodule."""
    if entry is None or not entry.mode.startswith(_PLAIN_FILE):
        return None
    return git_bytes(repo.top, "cat-file", "blob", entry.object).splitlines(keepends=True)


def with_content(repo: Repository, file: DiffEntry, content: bytes) -> TreeEntry:
    """Store another version of a changed file, with the mode that the change gives it."""
    blob = git_bytes(repo.top, "hash-object", "-w", "--no-filters", "--stdin", input=content)
    return TreeEntry(file.mode, blob.decode().strip())


def commit_on(repo: Repository, parent: str, edits: TreeEdits, message: str) -> str:
    """Commit `parent` with these edits. The same arguments give the same commit."""
    tree = edited_tree(repo.top, parent, edits)
    date = git(repo.top, "log", "-1", "--format=%cI", parent, "--")
    variables = repo.identity() | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return git(repo.top, "commit-tree", tree, "-p", parent, "-m", message, **variables)
