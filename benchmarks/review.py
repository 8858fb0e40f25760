"""A review of a change of 5,000 files, against staging and showing it with git."""

import subprocess
import time
from pathlib import Path

from figures import at_most, report
from harness import MIB, OKSTRA, Scratch, finish, in_turns, peak_bytes

GIT = "git add, then git diff"
FIRST_WORKER = "okstra review, to its first worker"
_FOLDERS, _FILES_IN_A_FOLDER = 100, 50
_WORKER = """mkdir "$HOME/first" 2>/dev/null; cat >/dev/null; echo '{"findings": []}'"""


def make_change(place: Scratch) -> Path:
    """Each file has 30 lines, and gains one that is not committed."""
    root = place.path / "project"
    files = [
        root / f"package_{folder}/module_{file}.py"
        for folder in range(_FOLDERS)
        for file in range(_FILES_IN_A_FOLDER)
    ]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"VALUE_{line} = {number}\n" for line in range(30)))
    identity = ("-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0")
    for command in ("init --quiet", "add .", "commit --quiet --message=first", "repack -adq"):
        subprocess.run(["git", *identity, *command.split()], cwd=root, env=place.env, check=True)
    for file in files:
        with file.open("a") as text:
            text.write("ADDED = True\n")
    return root


def okstra(place: Scratch) -> tuple[float, float]:
    """The seconds until a worker runs, and the peak memory in MiB."""
    root, home = make_change(place), Path(place.env["OKSTRA_HOME"])
    home.mkdir()
    providers = {name: {"command": _WORKER} for name in ("ann", "bob")}
    place.write_json(str(home / "config.json"), {"providers": providers})
    # With the gate, exit 0 says that every file was examined.
    flags = ["--workers", "ann,bob", "--fail-on", "low", "--project-root", str(root)]
    began, peak = time.time(), 0
    process = place.start([OKSTRA, "review", *flags])
    while process.poll() is None:
        peak = max(peak, peak_bytes(process.pid))
        time.sleep(0.02)
    finish(process)
    return (place.path / "home/first").stat().st_mtime - began, peak / MIB


def git(place: Scratch) -> tuple[float, float]:
    root = make_change(place)
    return place.seconds(["sh", "-c", 'cd "$0" && git add -A && git diff --cached', str(root)]), 0


def run(turns: int) -> None:
    samples = in_turns({FIRST_WORKER: okstra, GIT: git}, turns)
    seconds = {name: [taken for taken, _ in values] for name, values in samples.items()}
    report("A change of 5,000 files", seconds, "s", versus=GIT)
    at_most(3, "seconds to the first worker of 5,000 files", seconds[FIRST_WORKER])
    at_most(200, "peak MiB of that review", [peak for _, peak in samples[FIRST_WORKER]])
