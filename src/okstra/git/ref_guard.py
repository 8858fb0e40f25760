"""The ref guard, which keeps a worker's git away from the refs that it shares with the user."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from okstra.util import files

MARK_DOMAIN = "@worker.okstra.invalid"
_CONFIG_VARIABLE = "GIT_CONFIG_PARAMETERS"

_HOOK = """\
#!/bin/sh
[ "$1" = prepared ] || exit 0
common={common} own_dir={own_dir} own_branch={own_branch} log={log}
refused=0
while read -r old new ref; do
    case $ref in
        "$own_branch") continue ;;
        refs/bisect/* | refs/rewritten/* | refs/worktree/*) continue ;;
        refs/* | */HEAD) ;;
        HEAD) [ "$(git rev-parse --absolute-git-dir)" -ef "$own_dir" ] && continue ;;
        *) continue ;;
    esac
    now=$(git rev-parse --quiet --verify "$ref")
    case $new in
        *[!0]*) [ "$new" = "$now" ] && continue ;;
        # A deletion, unless there is no such ref, or `git gc` is only packing it.
        *) if [ -z "$now" ] || grep -qsxF "$old $ref" "$common/packed-refs"; then continue; fi ;;
    esac
    echo "okstra: $ref is not this job's to change; edit files, and okstra commits them" >&2
    echo "$ref" >>"$log"
    refused=1
done
exit $refused
"""

_SETTINGS = """\
[core]
\thooksPath = "{hooks}"
\tlogAllRefUpdates = always
[committer]
\temail = {mark}
[gc]
\tauto = 0
[maintenance]
\tauto = false
"""


def config_variables(env: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Return variables that give git `settings`, as `git -c` would, after those in `env`."""
    # GIT_CONFIG_COUNT is not used: some agent CLIs withhold its *_KEY_* variables, and git then
    # fails. Each setting is quoted whole, the only form that git 2.30 reads, so no key may hold a
    # "=".
    words = [_quoted(f"{key}={value}") for key, value in settings.items()]
    return {_CONFIG_VARIABLE: " ".join([env.get(_CONFIG_VARIABLE, ""), *words]).strip()}


def _quoted(text: str) -> str:
    return "'" + text.replace("'", r"'\''") + "'"


class RefGuard:
    """A git hook that refuses and logs changes to shared refs. Only the worker's git runs it."""

    def __init__(self, folder: Path, common_dir: Path) -> None:
        self._folder, self._common_dir = folder, common_dir
        self._settings, self._log = folder / "config", folder / "refused"

    def install(self, git_dir: Path, branch_ref: str | None, mark: str) -> None:
        self._folder.mkdir(exist_ok=True)
        words = {
            "common": self._common_dir,
            "own_dir": git_dir,
            "own_branch": branch_ref or "",
            "log": self._log,
        }
        hook = _HOOK.format_map({name: shlex.quote(str(word)) for name, word in words.items()})
        hooks = re.sub(r'["\\]', r"\\\g<0>", str(self._folder)).replace("\n", r"\n")
        settings = _SETTINGS.format(hooks=hooks, mark=mark)
        files.write_atomically(self._settings, os.fsencode(settings))
        files.write_atomically(
            self._folder / "reference-transaction", os.fsencode(hook), mode=0o777
        )

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return variables that turn the guard on for this repository alone.

        Its submodules, and the repositories that a test suite makes, are not guarded.
        """
        common = re.sub(r"[][*?\\]", r"\\\g<0>", str(self._common_dir)).replace("=", "?")
        places = (common, f"{common}/worktrees/*")
        return config_variables(
            env, {f"includeIf.gitdir:{place}.path": str(self._settings) for place in places}
        )

    def refused(self) -> list[str]:
        return list(dict.fromkeys(files.read_tail(self._log, 2**16).split()))

    def forget(self) -> None:
        self._log.unlink(missing_ok=True)
