"""The tools that read a run's report or change, and that act on it for the user.

Each docstring is the description that the host's model reads.
"""

import os
from pathlib import Path

from okstra.journal.project import find_run
from okstra.mcp_server import pages, replies
from okstra.mcp_server import report_arguments as arguments
from okstra.mcp_server.commands import CommandLine, Printed
from okstra.mcp_server.run_tools import start
from okstra.tasks.reports import looks_like_finding_id
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json
from okstra.util.text import quoted
from okstra.util.threads import in_thread


async def report(root: Path, given: arguments.Findings) -> Json:
    """A report's verdict and a page of its findings as data, the best supported first."""
    return await in_thread(pages.findings, await in_thread(find_run, root, given.run), given)


async def show(root: Path, given: arguments.Show) -> Json:
    """Any report as text: a review, an answer, a plan or a receipt. Or one finding in full."""
    if given.finding and not looks_like_finding_id(given.finding):  # It would pass for a run.
        raise BadInput(f'finding: found {quoted(given.finding)}, expected an id such as "F-001"')
    text, notes = await CommandLine("show", {"from": given.run}, [given.finding]).text(root)
    return replies.text_page(Printed({"text": text}, notes).with_notes, "text", given.offset)


async def diff(root: Path, given: arguments.Diff) -> Json:
    """The patch that a fix, an implementation or a worktree job has made."""
    command = CommandLine("diff", given.as_flags("run", "offset"), [given.run])
    change = (await command.json(root)).with_notes
    if given.stat:
        return replies.list_page(change, "files", given.offset)
    change["fileCount"] = len(change.pop("files"))
    change.pop("patchBase64", None)
    return replies.text_page(change, "patch", given.offset)


async def apply(root: Path, given: arguments.Apply) -> Json:
    """Put a run's change into the user's checkout, if they say so. A conflict changes nothing."""
    printed = await CommandLine("apply", given.as_flags("run"), [given.run]).json(root)
    files = printed.data["files"]
    shown = {"fileCount": len(files), "files": files[: replies.PAGE_ENTRIES]}
    return replies.whole(printed.with_notes | shown)


async def dismiss(root: Path, given: arguments.Dismiss) -> Json:
    """Record that findings do not count, if the user says so. Later reviews do not fail on them."""
    command = CommandLine("dismiss", given.as_flags("findings", "offset"), given.findings)
    key = "dismissals" if given.is_listing else "undone" if given.undo else "dismissed"
    return replies.list_page((await command.json(root)).with_notes, key, given.offset)


async def post(root: Path, given: arguments.Post) -> Json:
    """Start posting a review to its pull request, if the user says so. Nothing is posted twice."""
    return await start(root, CommandLine("post", given.as_flags("run"), [given.run]))


async def answer(root: Path, given: arguments.AnswerQuestion) -> Json:
    """Record the user's answer to a plan's question; never answer for them. `resume` replans."""
    _refuse_a_worker("answer a plan's question")
    command = CommandLine(
        "answer", {"relayed": True}, [given.plan, given.question, "-"], given.text
    )
    return replies.whole((await command.json(root)).with_notes)


async def approve(root: Path, given: arguments.Approve) -> Json:
    """Record that the user has read and approved a plan; never approve for them.

    It is refused unless the plan's gate passes and its questions are settled.
    """
    _refuse_a_worker("approve a plan")
    command = CommandLine("approve", given.as_flags("plan"), [given.plan])
    return replies.whole((await command.json(root)).with_notes)


def _refuse_a_worker(action: str) -> None:
    """Refuse the call inside a worker, which has no user whose words it could pass on."""
    if os.environ.get("OKSTRA_WORKER_ID"):
        raise BadInput(f"a worker cannot {action}; only the user can")
