"""Asking a program about itself, at no token cost."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from okstra.providers.base import Provider

PATIENCE_SECONDS = 20


def ask(argv: Sequence[str]) -> subprocess.CompletedProcess[str] | None:
    """None if the program cannot be run, or does not answer in time."""
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            argv,
            cwd="/",  # Not in the project, whose settings could name a command that fetches a key.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    return None


def program_of(provider: Provider) -> str:
    return provider.invocation(model=None, access="read", cwd="/").argv[0]


def is_logged_in(provider: Provider) -> bool | None:
    """None if there is no telling: it has no check, or its check gave no answer."""
    if provider.key_variable and os.environ.get(provider.key_variable):
        return shutil.which(program_of(provider)) is not None
    answer = ask(provider.login_check) if provider.login_check else None
    return answer.returncode == 0 if answer else None
