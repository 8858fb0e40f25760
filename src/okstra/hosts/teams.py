"""`okstra-team-reconcile.sh`: mark teammates in Claude Code inactive once their panes are dead."""

import os
import re
import sys
from collections.abc import Collection
from pathlib import Path

from okstra.backends.base import BackendUnavailable
from okstra.backends.tmux import Tmux, socket_of_enclosing_server
from okstra.hosts import session, user_files
from okstra.hosts.folders import CLAUDE
from okstra.hosts.json_text import JsonText
from okstra.util import log
from okstra.util.text import pluralize

_PANE_ID = re.compile(r"%[0-9]+")


def reconcile_teams(lead_session_ids: Collection[str]) -> int:
    """Reconcile the teams that these sessions lead. Return how many members were marked.

    It never raises: a file that cannot be read, or has another shape, is left as it is.
    """
    if session.is_inside_worker():
        return 0
    marked = 0
    for path in CLAUDE.user_folder.glob("teams/*/config.json"):
        with log.suppress(OSError, ValueError, BackendUnavailable):
            marked += _reconcile(path, lead_session_ids)
    return marked


def _reconcile(path: Path, lead_session_ids: Collection[str]) -> int:
    team = _read(path)
    if team.get(("leadSessionId",)) not in list(lead_session_ids) or not _active_panes(team):
        return 0
    dead = set(_active_panes(team).values()) - _live_panes()
    team = _read(path)  # The host may have written it while tmux was asked.
    members = [index for index, pane in _active_panes(team).items() if pane in dead]
    for index in members:
        team.put(("members", index, "isActive"), False)
    if members:
        user_files.write(path, team.text)
    return len(members)


def _read(path: Path) -> JsonText:
    return JsonText(user_files.read(path) or "")


def _active_panes(team: JsonText) -> dict[int, str]:
    """Return the tmux pane of each active member, by its index.

    The lead has none, and nor have teammates in its process or in iTerm2.
    """
    members = team.get(("members",))
    return {
        index: member["tmuxPaneId"]
        for index, member in enumerate(members if isinstance(members, list) else [])
        if isinstance(member, dict)
        and member.get("isActive") is not False
        and member.get("backendType", "tmux") == "tmux"
        and _PANE_ID.fullmatch(str(member.get("tmuxPaneId")))
    }


def _live_panes() -> set[str]:
    listing = _host_server().run(["list-panes", "-a", "-F", "#{pane_dead}#{pane_id}"])
    return {line[1:] for line in listing.split() if not line.startswith("1")}


def _host_server() -> Tmux:
    """Find the tmux server of the team's panes, which the team's file does not name.

    A pane id means something on one server only.
    """
    if enclosing := socket_of_enclosing_server():
        return Tmux(enclosing)
    tmux = Tmux.from_environment()
    if tmux.socket_path or tmux.find_lead_pane():
        return tmux
    raise BackendUnavailable("outside tmux, Claude Code keeps teammates on a server of its own")


def main(arguments: list[str]) -> int:
    if arguments not in ([], ["--session-end"]):
        print("usage: okstra-team-reconcile.sh [--session-end]", file=sys.stderr)
        return 0 if arguments in (["-h"], ["--help"]) else 2
    from_hook = session.hook_field("session_id") if arguments else None
    lead = from_hook or os.environ.get("CLAUDE_CODE_SESSION_ID")
    if lead and (marked := reconcile_teams([lead])):
        print(f"okstra: marked {pluralize(marked, 'teammate')} as inactive")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
