"""okstra's own sandbox, for a CLI whose commands cannot be confined soundly by its own flags.

The CLI is given a script in place of `bash`, which runs each command under bubblewrap.
"""

import platform
import shlex
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

PathRule = Literal["hidden", "read-only"] | None

SHELL = "bin/bash"
"""The script, in the attempt's private folder."""
REDIRECT = "redirect.sh"
"""The file for `BASH_ENV`, for a CLI that looks for `bash` on the PATH."""
FILTER = "seccomp.bpf"
COMMANDS_TMP = "tmp"
"""The folder that commands get as their `TMPDIR`, in any sandbox."""
CLI_TMP = "cli-tmp"
"""A `TMPDIR` for the CLI itself. Commands see empty copies of its subfolders."""

ISOLATION = (
    *("--unshare-all", "--new-session", "--die-with-parent"),
    *("--cap-drop", "ALL"),  # Root would keep the right to mount the disk writable again.
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
SYSTEM_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
"""For each kind of machine, the kernel's audit number for it and the number of `socket`."""
_IO_URING_SETUP, _FIRST_X32_CALL, _AF_UNIX = 425, 0x40000000, 1
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _FAIL_WITH_EPERM = 0x7FFF0000, 0x00050001


@dataclass(frozen=True, slots=True)
class ShellScript:
    """A provider's request for the script, with the paths that its settings protect."""

    is_on_path: bool = False
    """Whether the CLI looks for `bash` on the PATH, and cannot be told where it is."""
    hidden: Sequence[PurePath] = ()
    read_only: Sequence[PurePath] = ()
    rule_for: Callable[[PurePath], PathRule] | None = None
    """It is asked about each file in `cwd`."""


def is_supported() -> bool:
    return platform.system() == "Linux" and platform.machine() in SYSTEM_CALLS


def socket_filter(machine: str) -> bytes:
    """Return a seccomp filter that refuses Unix sockets, but for the unnamed `socketpair`.

    A read-only mount does not stop a connection, and Docker's or tmux's socket would run any
    command outside. io_uring and foreign call numbers are refused, since they can open one too.
    """
    architecture, socket = SYSTEM_CALLS[machine]
    program = [  # A jump skips the first number of lines if its test holds, or else the second.
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 7, architecture),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 5, 0, _FIRST_X32_CALL),
        (_IF_EQUAL, 4, 0, _IO_URING_SETUP),
        (_IF_EQUAL, 0, 2, socket),
        (_LOAD, 0, 0, 16),
        (_IF_EQUAL, 1, 0, _AF_UNIX),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL_WITH_EPERM),
    ]
    return b"".join(struct.pack("=HBBI", *line) for line in program)


def mounts(cwd: str, private: str, protected: Sequence[tuple[str, PathRule, bool]]) -> list[str]:
    """Return bubblewrap's options for the files. `protected` has a path, its rule, and `is_dir`."""
    tmp, git = f"{private}/{COMMANDS_TMP}", f"{cwd}/.git"
    # Git's config and hooks would be run outside the sandbox by the next git command.
    options = ["--bind", cwd, cwd, "--ro-bind-try", git, git]
    options += ["--tmpfs", private, "--bind", tmp, tmp, "--setenv", "TMPDIR", tmp]
    for path, rule, is_dir in protected:
        if rule == "read-only":
            options += ["--ro-bind-try", path, path]
        elif is_dir:
            options += ["--tmpfs", path, "--remount-ro", path]
        else:
            options += ["--ro-bind", "/dev/null", path]
    return options


def redirect(private: str) -> str:
    """Write what makes a real `bash -c` hand its command to the script.

    A wrapper around the CLI may have put another folder first on the PATH.
    """
    script = shlex.quote(f"{private}/{SHELL}")
    command = '"$BASH_EXECUTION_STRING"'
    return f'[ -z {command} ] || exec {script} -c {command} "$0" "$@"\n'


def script(*, bash: str, cwd: str, private: str, sandbox: Sequence[str] | None) -> str:
    """Write the script. `sandbox` is bubblewrap with its options, or None to run unconfined."""
    bash, cwd, private = map(shlex.quote, (bash, cwd, private))
    lines = [
        "#!/bin/sh",
        # A launcher of the CLI may itself be a bash script. The model's commands come with `-c`.
        f'case "${{1:--}}" in -*) ;; *) exec {bash} "$@" ;; esac',
        # A login shell would reset the PATH, and lose the project's virtual environment.
        '[ "$1 $2" != "-c -l" ] || { shift 2; set -- -c "$@"; }',
        f'[ "$BASH_ENV" != {private}/{REDIRECT} ] || unset BASH_ENV',
        '[ "$GIT_DIR" != /dev/null ] || unset GIT_DIR',
        # The CLI may have been started outside the project.
        f'case "$(pwd -P)/" in {cwd}/*) ;; *) cd {cwd} || exit ;; esac',
    ]
    if sandbox is None:
        return "\n".join([*lines, f'exec {bash} "$@"\n'])
    lines += [
        f'set -- --seccomp 9 -- {bash} "$@"',
        f'for folder in {private}/{CLI_TMP}/*/; do set -- --dir "$folder" "$@"; done',
        f'exec {shlex.join(sandbox)} "$@" 9<{private}/{FILTER}\n',
    ]
    return "\n".join(lines)
