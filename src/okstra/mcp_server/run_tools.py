"""The tools for batches and runs. Each docstring is the description that the host's model reads."""

import json
import os
from functools import partial
from pathlib import Path

import anyio

from okstra import api
from okstra.contracts.rows import Snapshot
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_run
from okstra.journal.projection import current_snapshot
from okstra.mcp_server import arguments, pages, replies
from okstra.mcp_server.commands import CommandLine, Printed
from okstra.observe.endings import Endings
from okstra.observe.older_runs import older_unfinished
from okstra.observe.waiting import RunWaiter
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json
from okstra.util.threads import in_thread

_POLL_SECONDS = 0.1


async def dispatch(root: Path, given: arguments.Dispatch) -> Json:
    """Start a batch of jobs. A job has a `workerId`, and a `command` or a `provider` and `prompt`.

    `forEach` makes a job of each file or item, and fills in `{item}`. With `dependsOn` and
    `inputs`, an agent gets those jobs' results. A bad batch starts nothing.
    """
    flags = {"run": given.run, "requestId": given.request_id, "dryRun": given.dry_run}
    if given.jobs is not None and given.jobs_path is None:
        # The batch goes on stdin: `env` may hold secrets, and anybody can read an argv.
        batch = json.dumps(given.options | {"jobs": given.jobs})
        command = CommandLine("dispatch", flags, ["-"], batch)
    elif given.jobs_path is not None and given.jobs is None and not given.options:
        command = CommandLine("dispatch", flags, [str(root / os.path.expanduser(given.jobs_path))])
    else:
        raise BadInput("give either jobs, with any options, or jobsPath")
    return await start(root, command, as_summary=given.summary)


async def send(root: Path, given: arguments.Send) -> Json:
    """Start a follow-up in an agent's own session. `results` of its `workerId` has the answer."""
    flags = given.as_flags("worker", "text")
    return await start(root, CommandLine("send", flags, [given.worker, "-"], given.text))


async def wait(root: Path, given: arguments.Wait) -> Json:
    """Wait for a run's end, and return what `status` would. If `timedOut`, call this again.

    With `any` or `after`, return a summary with `ended` and a `cursor`; go on while `more`.
    """
    deadline = anyio.current_time() + given.timeout_seconds
    with JournalReader(await in_thread(find_run, root, given.run)) as journal:
        notes = await _older_runs(journal.layout, given.run, "wait")
        for_any = given.any or given.after is not None
        endings = await in_thread(Endings, journal, given.after) if for_any else None
        waiter = RunWaiter(journal, endings, for_summary=given.summary)
        # The sleep between polls is not in a thread: the pool is small, and stdio needs it too.
        while not (is_over := await in_thread(waiter.is_over)) and anyio.current_time() < deadline:
            await anyio.sleep(_POLL_SECONDS)
        if endings or given.summary:
            notes += waiter.notes
            if endings:
                return await in_thread(
                    pages.summary_with_endings, journal, endings, notes, not is_over
                )
            return await in_thread(partial(pages.summary, journal, notes, timed_out=not is_over))
        seen = await in_thread(current_snapshot, journal)
    stalled = [{"workerId": who, "reason": verdict.reason} for who, verdict, _ in waiter.stalled]
    outcome = {"timedOut": seen.goes_on and not stalled, "stalled": stalled}
    return pages.rows(seen, given, outcome | _noting(notes))


async def status(root: Path, given: arguments.StatusQuery) -> Json:
    """A run's status, its counts, and a page of its workers' rows with the failures first."""
    if given.all:
        listing = CommandLine("status", {"all": True}, [given.run])
        return pages.runs((await listing.json(root)).with_notes, given)
    with JournalReader(await in_thread(find_run, root, given.run)) as journal:
        if given.summary:
            return await in_thread(pages.summary, journal)
        return pages.rows(await in_thread(current_snapshot, journal), given, {})


async def results(root: Path, given: arguments.Results) -> Json:
    """The text of jobs' results, in order. Of several you get the start; name one for more."""
    return await in_thread(pages.results, await in_thread(find_run, root, given.run), given)


async def logs(root: Path, given: arguments.Logs) -> Json:
    """The end of a run's events and its workers' output, or a page from `offset`."""
    return await in_thread(pages.logs, await in_thread(find_run, root, given.run), given)


async def pause(root: Path, given: arguments.OfRun) -> Json:
    """Let the running jobs end, and start no more until `resume`."""
    printed = await CommandLine("pause", words=[given.run]).json(root)
    return await in_thread(_summary_after, root, printed)


async def resume(root: Path, given: arguments.Resume) -> Json:
    """Start a run again after a pause, a crash, a limit, a spent budget or a plan's answers."""
    return await start(root, CommandLine("resume", given.as_flags("run"), [given.run]))


async def cancel(root: Path, given: arguments.Cancel) -> Json:
    """Cancel a run, or some of its workers. If `timedOut`, they are still being ended."""
    cancelled: list[str] = []
    with await in_thread(partial(api.open_run, given.run, project_root=root)) as opened:
        notes = await _older_runs(opened.journal.layout, given.run, "cancel")
        with anyio.move_on_after(arguments.DEFAULT_WAIT_SECONDS) as time_limit:
            cancelled = await opened.cancel(*given.workers or ())
        timed_out = time_limit.cancelled_caught
        if given.summary:
            own = {"cancelled": cancelled, "timed_out": timed_out}
            return await in_thread(partial(pages.summary, opened.journal, notes, **own))
        seen = await in_thread(opened.snapshot)
    outcome = {"cancelledCount": len(cancelled), "timedOut": timed_out}
    return pages.rows(seen, arguments.Paged(), outcome | _noting(notes))


async def ps(root: Path, given: arguments.Ps) -> Json:
    """The live and unfinished runs of every project. Each `id` works as `run` in any tool."""
    only = {"projectRoot": str(root) if given.project_root else None}
    return replies.list_page((await CommandLine("ps", only).json(root)).data, "runs", given.offset)


async def cost(root: Path, given: arguments.CostQuery) -> Json:
    """What the agents of all projects have cost."""
    report = (await CommandLine("cost", given.as_flags("offset")).json(root)).data
    report["totalCost"] = report.pop("total")  # In a page, `total` counts the entries.
    return replies.list_page(report, "rows", given.offset)


async def start(root: Path, command: CommandLine, *, as_summary: bool = True) -> Json:
    """Run a command that starts work, detached, and return the state of its run."""
    printed = await command.with_flags(detach=True).json(root)
    if printed.data.get("dryRun"):
        if command.name == "dispatch":  # Each job is listed with all of its defaults.
            printed.data["jobCount"] = len(printed.data.pop("jobs"))
        return replies.clipped(printed.with_notes, replies.DRY_RUN_BYTES)
    if as_summary:
        return await in_thread(_summary_after, root, printed)
    seen = Snapshot.model_validate(printed.data)
    return pages.rows(seen, arguments.Paged(), {"notes": printed.notes})


def _summary_after(root: Path, printed: Printed) -> Json:
    snapshot = printed.with_notes
    with JournalReader(find_run(root, snapshot["teamStatePath"])) as journal:
        return pages.summary(journal, snapshot.get("notes", ()), worker_id=snapshot.get("workerId"))


async def _older_runs(layout: RunLayout, named: str | None, verb: str) -> list[str]:
    return [] if named else await in_thread(older_unfinished, layout, verb)


def _noting(notes: list[str]) -> Json:
    return {"notes": notes} if notes else {}
