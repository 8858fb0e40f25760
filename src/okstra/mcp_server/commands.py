"""Running an `okstra` command for a tool, in a child process.

So a tool and its command share one implementation, and one wording of each refusal. A child is
also the only way to start a run: detaching forks, which is not safe in a server that has threads.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import anyio
from pydantic.alias_generators import to_snake

from okstra.util import log
from okstra.util.errors import OkstraError
from okstra.util.loose_json import Json

_REMARK = "okstra: "
_STDERR_SHOWN = 1000


class Printed(NamedTuple):
    """The JSON object that a command printed, and its remarks on stderr."""

    data: Json
    notes: list[str]

    @property
    def with_notes(self) -> Json:
        notes = [*self.data.get("notes", ()), *self.notes]
        return self.data | ({"notes": notes} if notes else {})


@dataclass(frozen=True, slots=True)
class CommandLine:
    """A command line. `flags` are named as a tool's arguments, so `failOn` is `--fail-on`."""

    name: str
    flags: Json = field(default_factory=dict)
    words: Sequence[str | None] = ()
    """Its positional arguments. One that was not given is None, and is left out."""
    stdin: str = ""

    def with_flags(self, **flags: object) -> "CommandLine":
        return replace(self, flags=self.flags | flags)

    async def json(self, root: Path) -> Printed:
        """Run it with `--json`. Raises `OkstraError` with its message if it refuses."""
        code, stdout, notes = await self.with_flags(json=True)._run(root)
        try:
            data = json.loads(stdout)
        except ValueError:
            raise self._crash(code, notes) from None
        if data.get("error"):
            raise OkstraError(data["error"])
        return Printed(data, notes)

    async def text(self, root: Path) -> tuple[str, list[str]]:
        """Return what it prints for a person, and its remarks. Raises `OkstraError` if it fails."""
        code, stdout, notes = await self._run(root)
        if code:
            raise OkstraError("\n".join(notes)) if code == 2 else self._crash(code, notes)
        return stdout, notes

    async def _run(self, root: Path) -> tuple[int, str, list[str]]:
        # -P keeps the project off the import path, as it may have a folder named okstra or click.
        argv = [sys.executable, "-P", "-m", "okstra", self.name, *_spelled(self.flags)]
        if self.name != "ps":  # For `ps`, the flag would hide the other projects' runs.
            argv.append(f"--project-root={root}")
        if log.output():  # So that the run's supervisor keeps a log too.
            argv += ["--verbose", "--log-format=json"]
        # The call is shielded because a child that is killed half-way, by a cancelled call or the
        # server's exit, would leave a run with no supervisor, or a change half applied.
        with anyio.CancelScope(shield=True):
            done = await anyio.run_process(
                [*argv, "--", *(word for word in self.words if word is not None)],
                # Given no input at all, the child would inherit the server's stdin.
                input=self.stdin.encode(errors="replace") or b"\n",
                cwd=root,
                check=False,
                start_new_session=True,
            )
        stdout, stderr = (output.decode(errors="replace") for output in (done.stdout, done.stderr))
        return done.returncode, stdout, _notes_in(stderr)

    def _crash(self, code: int, notes: list[str]) -> OkstraError:
        stderr = "\n".join(notes)
        return OkstraError(f"okstra {self.name} exited {code}: {stderr[-_STDERR_SHOWN:]}")


def flag_named(argument: str) -> str:
    return "--" + to_snake(argument).replace("_", "-")


def _spelled(flags: Json) -> Iterator[str]:
    for name, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield flag_named(name)
            elif value is not None and value is not False:
                yield f"{flag_named(name)}={value}"  # One word, so no value can pass for a flag.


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
