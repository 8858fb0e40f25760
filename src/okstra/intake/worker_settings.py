"""Gathering the settings that apply to a worker, who may be in a copy of the project."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from okstra.git.command import GitError, git_bytes
from okstra.git.untracked import ignored_by, ignored_by_git
from okstra.intake.cli_settings import decode_settings, read_settings, user_settings
from okstra.providers.base import Provider
from okstra.providers.settings import CannotStart, CliSettings, SettingsFile
from okstra.util import log
from okstra.util.files import real_path


def gather_settings(
    provider: Provider,
    cwd: Path,
    env: Mapping[str, str],
    *,
    project_root: Path,
    is_copy: bool = False,
    is_remote: bool = False,
    starts_outside: bool = False,
) -> CliSettings:
    """Read the CLI's settings for a worker in `cwd`. It blocks, so call it in a thread.

    `is_copy` says that `cwd` is in a checkout that okstra made.
    """
    checkout = _Checkout(real_path(cwd), real_path(project_root), is_copy=is_copy)
    ignored: list[Path] = []
    git_ignored: list[Path] = []
    if provider.ignore_file and os.path.isdir(cwd):
        try:
            ignored = checkout.ignored_by(provider.ignore_file)
            # A policy cannot travel, and git's rules alone are not worth leaving the cluster for.
            if ignored or (starts_outside and not is_remote):
                git_ignored = checkout.ignored_by_git()
        except GitError as error:
            raise CannotStart(
                f"the files to hide cannot be listed ({error})", "repair git"
            ) from None
    return CliSettings(
        env=env,
        user=() if is_remote else user_settings(provider, env),
        project=tuple(checkout.files(provider.project_files)),
        folders=(checkout.cwd, *checkout.cwd.parents),
        top=checkout.top,
        originals=checkout.originals,
        ignored=tuple(path for path in ignored if checkout.cwd in path.parents),
        git_ignored=tuple(path for path in git_ignored if checkout.cwd in path.parents),
        is_remote=is_remote,
    )


class _Checkout:
    """The checkout that a worker is in, and those of the user that it stands for."""

    def __init__(self, cwd: Path, project_root: Path, *, is_copy: bool) -> None:
        self.cwd, self._is_copy = cwd, is_copy
        project = top_of(project_root)
        self.top = project if cwd.is_relative_to(project) and not is_copy else top_of(cwd)
        own = project if is_copy else self.top
        # A linked worktree's main checkout may be on any branch, so its files rank last.
        self._tops = [top for top in dict.fromkeys((own, self.top, _main_checkout(own))) if top]
        self.originals = tuple(top for top in self._tops if top != self.top)

    def files(self, names: tuple[str, ...]) -> Iterator[SettingsFile]:
        """Yield every version of the settings files with these names, from `cwd` upward.

        A copy lacks the files that git ignores, and a change may have edited the others.
        """
        home = real_path(Path.home())  # What is there is the user's own.
        for folder in (self.cwd, *self.cwd.parents):
            if not folder.is_relative_to(self.top) or folder == home:
                return
            for name in names:
                relative = folder.relative_to(self.top) / name
                found = (read_settings(top / relative, folder) for top in self._tops)
                yield from filter(None, found)
                if self._is_copy:
                    yield from self._committed(relative, folder)

    def _committed(self, relative: Path, folder: Path) -> Iterator[SettingsFile]:
        with suppress(GitError):  # The commit has no such file, or there is no commit yet.
            data = git_bytes(self.top, "cat-file", "blob", f"HEAD:{relative}")
            yield SettingsFile(relative, decode_settings(data), folder, is_committed=True)

    def ignored_by(self, name: str) -> list[Path]:
        files = list(self.files((name,)))
        if unread := next((file for file in files if file.read_error), None):
            raise CannotStart(f"{unread.path} cannot be read ({unread.read_error})", "correct it")
        distinct = dict.fromkeys((file.text, Path(file.folder)) for file in files)
        return [path for rules, folder in distinct for path in ignored_by(rules, folder)]

    def ignored_by_git(self) -> list[Path]:
        with log.suppress(GitError):  # It is no repository, so the CLI would not hide them either.
            return ignored_by_git(self.top)
        return []


def top_of(folder: Path) -> Path:
    """The top of its repository, or else the folder itself."""
    tops = (top for top in (folder, *folder.parents) if os.path.lexists(top / ".git"))
    return next(tops, folder)


def _main_checkout(top: Path) -> Path | None:
    """If `top` is a linked worktree, the checkout that has the untracked settings."""
    with suppress(OSError, ValueError):
        admin = real_path(top / (top / ".git").read_text().removeprefix("gitdir:").strip())
        if admin.parent.match(".git/worktrees"):
            return admin.parents[2]
    return None
