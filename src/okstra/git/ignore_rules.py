"""What git ignored when a job began, so that a rule which the job adds hides nothing."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from okstra.git.command import GitError, git, git_bytes
from okstra.git.own_index import OwnIndex


def is_rule_file(path: str) -> bool:
    return os.path.basename(path) == ".gitignore"


def private_rules(common_dir: Path) -> str:
    """Read the ignore rules that no commit holds: the user's global ones, then `info/exclude`."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    setting = ("config", "--type=path", f"--default={config_home}/git/ignore", "core.excludesFile")
    rules = ""
    for path in (git(common_dir, *setting, GIT_DIR=str(common_dir)), "info/exclude"):
        with suppress(OSError):
            rules += os.fsdecode((common_dir / path).read_bytes()) + "\n"
    return rules


class IgnoreRules:
    """The ignore rules from when a job began, so that a rule which the job adds hides nothing.

    It asks git in a scratch repository, whose only private rules are the ones given.
    """

    def __init__(self, index: OwnIndex, scratch: Path, private: str) -> None:
        self._index, self._scratch = index, scratch
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / ".git/info").mkdir(parents=True)
        (scratch / ".git/info/exclude").write_bytes(os.fsencode(private))
        git(scratch, "init", "--quiet", "--template=")
        git(scratch, "config", "core.excludesFile", os.devnull)

    def ignored_at_base(self, paths: Collection[str]) -> set[str]:
        tracked = self._index.git("ls-files", "-z").split("\0")
        export = ("--force", f"--prefix={self._scratch}/")
        self._index.git(
            "checkout-index", *export, "-z", "--stdin", paths=filter(is_rule_file, tracked)
        )
        return self._ignored(self._scratch, paths)

    def ignored_now(self, paths: Collection[str]) -> set[str]:
        return self._ignored(self._index.folder, paths)

    def _ignored(self, folder: Path, paths: Collection[str]) -> set[str]:
        asked = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        place = {"GIT_DIR": str(self._scratch / ".git"), "GIT_WORK_TREE": str(folder)}
        command = ("check-ignore", "--no-index", "-z", "--stdin")
        with suppress(GitError):  # `git check-ignore` exits with 1 if no path is ignored.
            answer = os.fsdecode(git_bytes(folder, *command, input=asked, **place))
            return {path.removeprefix("./") for path in answer.split("\0")[:-1]}
        return set()
