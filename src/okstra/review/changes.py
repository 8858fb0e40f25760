"""From a checkout or a commit to the change that a review is about, ready to be shown in parts."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.conventions import NAMES, Conventions
from okstra.contracts.coverage import ChangedFile
from okstra.contracts.isolation import FrozenTree
from okstra.contracts.pull_requests import PullRequest
from okstra.contracts.workflow_spec import DEFAULT_MAX_PARTS, Change
from okstra.git import revisions, snapshots
from okstra.git.command import as_text
from okstra.git.exclusions import (
    ATTRIBUTES,
    Content,
    FileFacts,
    PathFilter,
    matches,
    select_files,
)
from okstra.git.tree_diff import TreeDiff
from okstra.intake.worker_settings import gather_settings
from okstra.providers.base import Provider
from okstra.providers.conventions import FolderTest, above, room_for
from okstra.providers.settings import CannotStart
from okstra.review.last_review import LastReview
from okstra.review.rules.diff_parts import PART_CHARACTERS, split_diff
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.text import pluralize, quoted

_MAX_MESSAGE_CHARACTERS = 10_000
_REGULAR_FILE = re.compile("100...")

ConventionsReader = Callable[[str | None, FolderTest, Sequence[str]], Conventions]
"""Takes the base commit, the folders at hand, and all the changed paths."""


@dataclass(frozen=True, slots=True)
class Scope:
    """Which change a review is about. By default, all uncommitted work."""

    staged: bool = False
    base: str | None = None
    commit: str | None = None
    """A revision, in place of the files as they are now. Without `base`, that commit alone."""
    include: Sequence[str] = ()
    """The globs of `--path`."""
    exclude: Sequence[str] = ()
    max_parts: int = DEFAULT_MAX_PARTS
    whole_repository: bool = False
    """Whether changed files outside the project's folder count too."""
    since_last: bool = False
    """Only what has changed since this branch's last review, if it has had one."""
    pull_request: PullRequest | None = None
    """The request whose base and head `base` and `commit` are."""

    @property
    def label(self) -> str:
        if self.pull_request:
            return self.pull_request.base_branch
        if self.commit is not None:
            return self.base or "commit"
        return self.base or ("staged" if self.staged else "uncommitted")


def freeze_change(
    root: Path,
    store: Path,
    scope: Scope,
    *,
    agents: Sequence[Provider],
    analysers: Mapping[str, Callable[[str], bool]],
    read_conventions: ConventionsReader | None,
    last: LastReview | None = None,
) -> tuple[Change, Conventions | None]:
    """Put the change's files and the parts of its diff into `store`.

    `analysers` says which paths each of them reads. The conventions that judge the change are
    returned with it, since the parts must leave room for them.
    """
    if not snapshots.is_repository(root):
        raise BadInput(
            f"{root} is not in a git repository, so it has no change to review. Go to your "
            'project, or examine this folder as it is with `okstra run "Find defects"`'
        )
    head, branch = _head_of(root, scope)
    tree, unfrozen = _freeze(root, store, scope, head)
    if last:
        last.narrow(store, tree, head, scope.base)
    variables = snapshots.using_store(root, store)
    with TreeDiff(root, tree, variables, whole=scope.whole_repository) as diff:
        facts = {file.path: file for file in [*diff.facts(), *unfrozen]}
        for agent in (agent for agent in agents if agent.has_settings):
            facts |= {file.path: file for file in _denied(root, facts.values(), agent)}
        paths = PathFilter(scope.include, scope.exclude)
        files = select_files(list(facts.values()), diff.base_attributes(ATTRIBUTES), paths)
        if not (files or last):
            raise BadInput(f"nothing to review: {_no_change(scope, head)}")
        _refuse_unmatched_globs(scope.include, files, lambda: snapshots.files_of(root, store, tree))
        _assign_analysers(files, diff, analysers)
        conventions = None
        if read_conventions and agents:
            conventions = read_conventions(tree.base, folders_of(files), list(facts))
        part_size = PART_CHARACTERS - room_for(conventions)
        parts = assign_parts(files, diff, scope.max_parts, part_size) if agents else []
    for number, text in enumerate(parts, 1):
        snapshots.part_file(store, number).write_text(text, "utf-8")
    is_exposed = any(agent.loads_instructions for agent in agents)
    change = Change(
        label="since-last" if last and not scope.base else scope.label,
        is_of_commit=scope.commit is not None,
        frozen=tree,
        branch=branch,
        head_commit=head,
        has_uncommitted_work=head is None or tree.tree != revisions.tree_of(root, head),
        pull_request=scope.pull_request.number if scope.pull_request else None,
        files=files,
        part_count=len(parts),
        commit_messages=_commit_messages(root, tree.base, head) if head else "",
        has_instructions=is_exposed and snapshots.has_file_named(root, store, tree, NAMES),
    )
    return change, conventions


def folders_of(files: Sequence[ChangedFile]) -> FolderTest:
    """Accept the folders above the changed files, whose conventions apply to the change."""
    return above(file.path for file in files if not file.excluded)


def assign_parts(
    files: Sequence[ChangedFile], diff: TreeDiff, max_parts: int, part_size: int = PART_CHARACTERS
) -> list[str]:
    """Return the text of each part, and note on each file which parts hold it."""
    shown = {file.path: file for file in files if not (file.excluded or file.unexamined)}
    sizes = {path: diff.size(path) for path in shown}
    split = split_diff(sizes, diff.patch, max_parts=max_parts, part_size=part_size)
    for path, file in shown.items():
        file.parts = sorted(split.parts_of[path])
        if path in split.left_over:
            file.unexamined = (
                f"it does not fit in {pluralize(max_parts, 'part')}; raise --max-parts"
            )
    return split.parts


def _head_of(root: Path, scope: Scope) -> tuple[str | None, str | None]:
    """The commit that is reviewed or that the work lies on, and its branch."""
    if pull := scope.pull_request:
        return pull.head_commit, pull.head_branch
    if scope.commit is None:
        return revisions.find_commit(root, "HEAD"), revisions.current_branch(root)
    commit = revisions.named_commit(root, scope.commit)
    return commit, revisions.branch_of(root, scope.commit, commit)


def _no_change(scope: Scope, head: str | None) -> str:
    if scope.pull_request:
        return f"{scope.pull_request.name} changes no file of the project"
    if scope.commit:
        since = f" since {scope.base}" if scope.base else ""
        return f"{scope.commit} changes no file of the project{since}"
    if scope.base:
        return f"there is no change since {scope.base}"
    if head is None:
        return f"the repository has no commit yet, and no {scope.label} file"
    if scope.since_last:
        return (
            "this branch has had no review, and there is no uncommitted change. "
            "Review its commits with `okstra review --base REF`"
        )
    return (
        f"there is no {scope.label} change. "
        "Review the last commit with `okstra review --commit HEAD`, "
        "or a whole branch with `okstra review --base BRANCH`"
    )


def _freeze(
    root: Path, store: Path, scope: Scope, head: str | None
) -> tuple[FrozenTree, list[FileFacts]]:
    """The tree, and the changed files that were left out of it."""
    if scope.commit and head:
        return snapshots.of_commit(root, head, scope.base), []
    left_out = {} if scope.staged else snapshots.unfreezable_files(root)
    tree = snapshots.freeze(root, store, staged=scope.staged, base=scope.base, without=left_out)
    return tree, [FileFacts(as_text(name), as_text(name), why) for name, why in left_out.items()]


def _denied(root: Path, files: Collection[FileFacts], agent: Provider) -> list[FileFacts]:
    """Mark the files that an agent may not read, such as `.env`, so that no diff shows them."""
    names = {name for file in files for name in (file.path, file.old_path)}
    try:
        env = {**os.environ, **agent.own_env}
        settings = gather_settings(agent, root, env, project_root=root, is_copy=True)
        paths = agent.denied([root / name for name in names], settings)
    except CannotStart as error:
        log.swallowed(error)
        return []  # The agent will not be started, and its job says why.
    denied = {os.path.relpath(path, root) for path in paths}
    rule_files = [agent.ignore_file] if agent.ignore_file else agent.project_files
    edits_rules = any(f"/{name}".endswith(f"/{rules}") for name in names for rules in rule_files)

    def reason(file: FileFacts) -> Content:
        was_denied_before = {file.path, file.old_path} <= denied and not edits_rules
        return Content.DENIED if was_denied_before else Content.DENIED_BY_THE_CHANGE

    return [f._replace(content=reason(f)) for f in files if {f.path, f.old_path} & denied]


def _refuse_unmatched_globs(
    globs: Sequence[str], changed: Sequence[ChangedFile], all_paths: Callable[[], list[str]]
) -> None:
    """Refuse a `--path` that matches no file, since it would exclude every change and pass."""
    idle = [glob for glob in globs if not any(matches([glob], file.path) for file in changed)]
    paths = all_paths() if idle else []
    for glob in idle:
        if not any(matches([glob], path) for path in paths):
            raise BadInput(
                f"--path: {quoted(glob)} matches no file of the project; "
                "write it from the project's root, as in `src/` or `'*.py'`"
            )


def _assign_analysers(
    files: Sequence[ChangedFile], diff: TreeDiff, analysers: Mapping[str, Callable[[str], bool]]
) -> None:
    """Note on each file which analysers read it. None reads a deleted file or a link."""
    for file in files:
        if (entry := diff.entries.get(file.path)) and _REGULAR_FILE.fullmatch(entry.mode):
            is_inside = not file.path.startswith("../")
            file.analysers = [
                name for name in analysers if is_inside and analysers[name](file.path)
            ]


def _commit_messages(root: Path, base: str | None, head: str) -> str:
    messages = [] if base == head else snapshots.commit_messages(root, base, head)
    text = "\n\n".join(messages)
    if len(text) <= _MAX_MESSAGE_CHARACTERS:
        return text
    return (
        f"{text[:_MAX_MESSAGE_CHARACTERS]}\n[The rest of {len(messages):,} messages is not shown]"
    )
