"""Installing the git hook that has each commit reviewed, and removing it again.

The hook itself gains one line, which names no path of this machine and does nothing unless the
repository has opted in. That line runs a launcher in the repository's git folder.
"""

import os
import re
import shlex
import stat
import sys
from contextlib import suppress
from pathlib import Path

from okstra.git import snapshots
from okstra.git.command import git
from okstra.git.repository import hooks_folder
from okstra.hosts.commit_review import OptIn
from okstra.hosts.install import Action, InstallResult
from okstra.util import files
from okstra.util.errors import BadInput

_NAME = "post-commit"
_CALL = '(f="$(git rev-parse --git-common-dir)/okstra/post-commit"; [ ! -f "$f" ] || sh "$f") || :'
_LINE = f"{_CALL} # okstra init --post-commit\n".encode()
_NEW_HOOK = (
    b"#!/bin/sh\n# Made by okstra. `okstra init --post-commit --remove` deletes it.\n" + _LINE
)
_WRAPPER = _NEW_HOOK + (
    b'own="$(cd -P "$(dirname "$0")" && pwd).before-okstra/post-commit"\n'
    b'[ ! -x "$own" ] || exec "$own" "$@"\n'
)
_SHELL_SHEBANG = re.compile(
    rb"#![ \t]*\S*/(?:env[ \t]+(?:-S[ \t]+)?)?(?:ba|da|k|z)?sh(?:[ \t][^\r\n]*)?\n"
)
_RESTARTS_ITSELF = re.compile(rb"""exec\b.*[ \t]"?\$\{?0\}?"?(?:\s|$)""")
"""A script that only starts as shell, and has another interpreter read it."""

_LAUNCHER = """\
# Starts a review of the commit that was just made. `okstra init --post-commit` wrote this file.
[ -z "${{OKSTRA_WORKER_ID-}}" ] || exit 0
own=$(git rev-parse --git-dir) && commit=$(git rev-parse HEAD) || exit 0
if [ -d "$own/rebase-merge" ] || [ -d "$own/rebase-apply" ]; then exit 0; fi
failures="$(dirname "$0")/{failures}"
if [ -s "$failures" ]; then
    echo "okstra: the review of an earlier commit did not start:"
    tail -n 20 "$failures"
    echo "Run \\`okstra init --post-commit\\` again if okstra has moved. To stop, delete $0"
    true >"$failures"
fi >&2
# It gets none of the caller's pipes, so nobody waits for it. -P keeps the project's modules out.
{python} -P -m okstra.hosts.commit_review "$commit" </dev/null >>"$failures" 2>&1 &
"""


class _LeftAlone(Exception):
    """Raised with the reason why okstra does not change a hook."""


def install(root: Path) -> InstallResult:
    """Opt the project in, and have the repository's post-commit hook call the launcher."""
    if not snapshots.is_repository(root):
        raise BadInput(f"{root} is not in a git repository, so it has no commits to review")
    opt_in, hook = OptIn.of(root), _Hook.of(root)
    try:
        was_current = _write_launcher(opt_in)
        action, message = hook.add_line()
    except _LeftAlone as reason:
        advice = (
            f"Have it run this shell line, which does nothing in other repositories:\n  {_CALL}"
        )
        action, message = Action.FAILED, f"{reason}.\n{advice}"
    except OSError as error:
        action, message = Action.FAILED, error.strerror
    else:
        action = Action.UPDATED if action is Action.UNCHANGED and not was_current else action
    return InstallResult("git", _NAME, hook.path, action, message)


def remove(root: Path) -> InstallResult:
    """Opt the project out. With the repository's last project, put the hook back as it was."""
    if not snapshots.is_repository(root):
        return InstallResult("git", _NAME, root, Action.ABSENT)
    opt_in, hook = OptIn.of(root), _Hook.of(root)
    action, message = Action.REMOVED if opt_in.prefix in opt_in.projects else Action.ABSENT, None
    try:
        if others := opt_in.projects - {opt_in.prefix}:
            opt_in.set_projects(others)
            message = "the hook stays, for the repository's other projects"
        else:
            opt_in.delete()
            # core.hooksPath may have been set since the hook was installed.
            for one in (hook, _Hook(opt_in.top, opt_in.common_dir, opt_in.common_dir / "hooks")):
                action = Action.REMOVED if one.remove_line() else action
                message = one.note_on_leftover() or message
    except OSError as error:
        action, message = Action.FAILED, error.strerror
    return InstallResult("git", _NAME, hook.path, action, message)


def _write_launcher(opt_in: OptIn) -> bool:
    """Return whether it was there already, just as it has to be."""
    values = {"python": shlex.quote(sys.executable), "failures": opt_in.failures.name}
    text = _LAUNCHER.format_map(values)
    is_current = files.read_tail(opt_in.launcher, len(os.fsencode(text)) + 1) == text
    is_listed = opt_in.prefix in opt_in.projects
    opt_in.set_projects({*opt_in.projects, opt_in.prefix})
    files.write_atomically(opt_in.launcher, os.fsencode(text))
    return is_current and is_listed


class _Hook:
    """The post-commit hook in one folder, whether or not it exists.

    A shell script gets the line first thing, so that its own `exit` or `exec` cannot skip it. Any
    other hook is set aside, and a wrapper takes its place.
    """

    def __init__(self, top: Path, common_dir: Path, folder: Path) -> None:
        self._top, self._common_dir, self._folder = top, common_dir, files.real_path(folder)
        self._aside = Path(f"{self._folder}.before-okstra", _NAME)
        self._is_huskys = (folder / "_/h").is_file() and (folder / "_" / _NAME).is_file()
        self.path = self._folder / _NAME

    @classmethod
    def of(cls, root: Path) -> "_Hook":
        opt_in = OptIn.of(root)
        folder = hooks_folder(opt_in.top, opt_in.common_dir)
        # husky writes its `_` folder anew at each install, and runs the scripts beside it with sh.
        if folder.name == "_" and (folder / "h").is_file() and (folder / _NAME).is_file():
            folder = folder.parent
        return cls(opt_in.top, opt_in.common_dir, folder)

    def add_line(self) -> tuple[Action, str | None]:
        text = self._read()
        is_run = self._is_huskys or os.access(self.path, os.X_OK)
        if is_run and b"/okstra/post-commit" in text:
            return Action.UNCHANGED, None
        if self._is_shared:
            raise _LeftAlone("it is outside this repository, so others may share it")
        note = None
        if not self._folder.is_relative_to(self._common_dir):
            note = "it is among your project's files; committed, it does nothing for others"
        if not os.path.lexists(self.path) or text in (_NEW_HOOK, _WRAPPER):
            self._write_own_hook()
        elif is_run and (at := self._place_for_line(text)) is not None:
            self._rewrite(text[:at] + _LINE + text[at:])
        else:
            self._set_aside()
            self._write_own_hook()
            note = f"it runs your own hook, which is now {self._aside}"
        return Action.ADDED, note

    def remove_line(self) -> bool:
        """Return whether there was anything of okstra's."""
        text = b"" if self._is_shared or self.path.is_symlink() else self._read()
        is_ours = text in (_NEW_HOOK, _WRAPPER)
        if os.path.lexists(self._aside) and (is_ours or not os.path.lexists(self.path)):
            self._bring_back()
        elif is_ours:
            self.path.unlink()
        elif _LINE in text:
            self._rewrite(text.replace(_LINE, b""))
        else:
            return False
        return True

    def note_on_leftover(self) -> str | None:
        if not os.path.lexists(self._aside):
            return None
        return f"the hook has been changed since, so your earlier one stays in {self._aside}"

    @property
    def _is_shared(self) -> bool:
        return not any(map(self._folder.is_relative_to, (self._top, self._common_dir)))

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""

    def _place_for_line(self, text: bytes) -> int | None:
        """Where the line can go, if this is a shell script that belongs to this folder alone."""
        if self.path.is_symlink() or not self.path.is_file() or self.path.stat().st_nlink > 1:
            return None
        if shebang := _SHELL_SHEBANG.match(text):
            return None if _RESTARTS_ITSELF.search(text) else shebang.end()
        return 0 if self._is_huskys else None

    def _rewrite(self, text: bytes) -> None:
        mode = stat.S_IMODE(self.path.stat().st_mode)
        with files.replacing(self.path, durable=True) as file:
            os.fchmod(file.fileno(), mode)
            file.write(text)

    def _write_own_hook(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        text = _WRAPPER if os.path.lexists(self._aside) else _NEW_HOOK
        files.write_atomically(self.path, text, mode=0o777)

    def _set_aside(self) -> None:
        """Move the hook to a twin of its folder, which links to everything else in it.

        Hooks go by their own name and look for files beside them, so both have to stay the same.
        """
        if os.path.lexists(self._aside):
            raise _LeftAlone(f"it has replaced okstra's, and {self._aside} holds an earlier one")
        if self._is_huskys or self._is_tracked():
            raise _LeftAlone("it is a file of the project, and no plain shell script")
        twin = self._aside.parent
        twin.mkdir(exist_ok=True)
        (twin / ".gitignore").write_text("*\n")
        for name in set(os.listdir(self._folder)) - {_NAME}:
            with suppress(FileExistsError):
                (twin / name).symlink_to(Path("..", self._folder.name, name))
        self.path.rename(self._aside)

    def _bring_back(self) -> None:
        twin = self._aside.parent
        self._aside.replace(self.path)
        for path in twin.iterdir():
            if path.is_symlink() or path.name == ".gitignore":
                path.unlink()
        with suppress(OSError):  # The hook has written files of its own there.
            twin.rmdir()

    def _is_tracked(self) -> bool:
        if self._folder.is_relative_to(self._common_dir):
            return False
        return bool(git(self._top, "ls-files", "--", f":(literal){self.path}"))
