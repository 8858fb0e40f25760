"""A virtual environment that is the user's with the redirect built in.

Python reads a `.pth` file even under `-I`, or with another `PYTHONPATH`. okstra may not put one in
the user's environment, so it makes one of its own, which takes every package from theirs.
"""

import os
import shlex
import shutil
from pathlib import Path

_SHEBANG_BYTES = 1024


def make_overlay(environment: Path, overlay: Path, startup: Path) -> None:
    """Make a virtual environment that is the user's `environment` with the redirect built in.

    Python reads a `.pth` file even under `-I`, or with another `PYTHONPATH`. okstra may not put one
    in the user's environment, so it makes one of its own, which takes every package from theirs.
    `startup` is the folder of the `sitecustomize` module.
    """
    (overlay / "bin").mkdir(parents=True)
    shutil.copyfile(environment / "pyvenv.cfg", overlay / "pyvenv.cfg")
    for packages in environment.glob("lib/*/site-packages"):
        own = overlay / packages.relative_to(environment)
        own.mkdir(parents=True)
        (own / "okstra.pth").write_text(
            f"import site, sys; site.addsitedir({str(packages)!a}); "
            f"{str(startup)!a} in sys.path or sys.path.insert(0, {str(startup)!a})\n"
        )
    for entry in environment.iterdir():
        if entry.name not in ("bin", "lib", "lib64", "pyvenv.cfg"):
            (overlay / entry.name).symlink_to(entry)
    (overlay / "lib64").symlink_to("lib")
    for program in (environment / "bin").iterdir():
        if _is_script_of(environment, program):
            _copy_script(program, overlay / "bin")
        else:
            (overlay / "bin" / program.name).symlink_to(program)


def _is_script_of(environment: Path, program: Path) -> bool:
    if not os.path.isfile(program):
        return False
    with program.open("rb") as file:
        start = file.read(_SHEBANG_BYTES)
    return start.startswith(b"#!") and os.fsencode(f"{environment.name}/bin/python") in start


def _copy_script(script: Path, folder: Path) -> None:
    """Copy a script so that it runs the overlay's Python.

    A shebang cannot hold a space, so the header is written for both the shell and Python to read.
    """
    python = shlex.quote(str(folder / "python"))
    header = f"#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\n"
    (copy := folder / script.name).write_bytes(os.fsencode(header) + script.read_bytes())
    shutil.copymode(script, copy)
