"""Starting detached runs for the tools, through a child `okstra` process.

Detaching forks, which is not safe in a server that has threads.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import anyio

from okstra.contracts.rows import Snapshot
from okstra.mcp_server import arguments
from okstra.util import log
from okstra.util.errors import BadInput, OkstraError
from okstra.util.loose_json import Json

_REMARK = "okstra: "
_STDERR_SHOWN = 1000


class Launched(NamedTuple):
    """A run that was just started, with the remarks that its command printed."""

    snapshot: Snapshot
    notes: list[str]


async def dispatch(root: Path, given: arguments.Dispatch) -> Launched:
    flags = _flags({"run": given.run, "request_id": given.request_id})
    if given.jobs is not None and given.jobs_path is None:
        # The batch goes on stdin: `env` may hold secrets, and anybody can read an argv.
        batch = json.dumps(given.options | {"jobs": given.jobs})
        return await _launch(root, ["dispatch", "-", *flags], batch)
    if given.jobs_path is not None and given.jobs is None and not given.options:
        return await _launch(root, ["dispatch", str(root / given.jobs_path), *flags], "")
    raise BadInput("give either jobs, with any options, or jobsPath")


async def ask(root: Path, given: arguments.Question) -> Launched:
    choices = given.model_dump(by_alias=False, exclude={"task", "project_root", "workers"})
    flags = _flags(choices | {"workers": ",".join(given.workers) or None})
    return await _launch(root, ["run", "--brief=-", *flags], given.task)


def _flags(choices: Json) -> Iterator[str]:
    for name, value in choices.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={value}"  # One word, so that no value can pass for a flag.


async def _launch(root: Path, words: list[str], stdin: str) -> Launched:
    # -P keeps the project off the import path, as it may have a folder named okstra or click.
    argv = [sys.executable, "-P", "-m", "okstra", *words]
    if log.output():  # So that the run's supervisor keeps a log too.
        argv += ["--verbose", "--log-format=json"]
    # The call is shielded because a child that is killed half-way, by a cancelled call or the
    # server's exit, would leave a run with no supervisor.
    with anyio.CancelScope(shield=True):
        done = await anyio.run_process(
            [*argv, "--detach", "--json", f"--project-root={root}"],
            # Given no input at all, the child would inherit the server's stdin.
            input=stdin.encode(errors="replace") or b"\n",
            cwd=root,
            check=False,
            start_new_session=True,
        )
    stderr = done.stderr.decode(errors="replace")
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        raise OkstraError(
            f"okstra {words[0]} exited {done.returncode}: {stderr[-_STDERR_SHOWN:]}"
        ) from None
    if "error" in answer:
        raise OkstraError(answer["error"])
    return Launched(Snapshot.model_validate(answer), _notes_in(stderr))


def _notes_in(stderr: str) -> list[str]:
    """Return the child's remarks, and pass the entries of its debug log on to our own log."""
    output, notes = log.output(), []
    for line in stderr.splitlines():
        if not (output and line.startswith("{")):
            notes.append(line.removeprefix(_REMARK))
        elif (entry := json.loads(line))["event"] == "remark":
            notes += entry["message"].splitlines()
        else:
            fields = {name: entry[name] for name in entry if name not in ("ts", "level", "event")}
            log.debug(entry["event"], **fields)
    return notes
