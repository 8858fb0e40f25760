import json

import pytest

from okstra.hosts.teams import reconcile_teams
from tests.support import wait_until

RECONCILE = "okstra-team-reconcile.sh"


def member(pane, **keys):
    return {"name": "ann", "tmuxPaneId": pane, "backendType": "tmux", "isActive": True, **keys}


def team_text(members, lead="lead"):
    return json.dumps({"leadSessionId": lead, "members": members, "createdAt": 1}, indent=2)


def write_team(project, name, text):
    path = project.home / f".claude/teams/{name}/config.json"
    path.parent.mkdir(parents=True)
    path.write_text(text)
    return path


@pytest.fixture
def server(project, needs_tmux):
    """Pane %0 lives, %1 has died but is kept on the screen, and there is no %9."""
    project.tmux("new-session", "-d", "sleep 600", ";", "set", "-g", "remain-on-exit", "on")
    project.tmux("split-window", "true")
    wait_until(lambda: project.panes("pane_id", "pane_dead") == [("%0", "0"), ("%1", "1")])


def test_only_this_sessions_dead_teammates_are_marked(project, script, server):
    spared = [member(""), member("%0"), member("%9", backendType="iterm2"), None]
    unmarked = {"tmuxPaneId": "%9"}
    ours = write_team(project, "ours", team_text([*spared, member("%1"), member("%9"), unmarked]))
    others = {
        write_team(project, str(number), text): text
        for number, text in enumerate([team_text([member("%9")], "other"), team_text(1), "{", "[]"])
    }

    done = script(RECONCILE, "--session-end", event={"session_id": "lead"})

    assert (done.code, done.stdout) == (0, "okstra: marked 3 teammates as inactive\n")
    marked = [dead | {"isActive": False} for dead in (member("%1"), member("%9"), unmarked)]
    assert ours.read_text() == team_text([*spared, *marked])
    assert {path: path.read_text() for path in others} == others


def test_outside_a_hook_the_session_is_named_by_the_caller(project, script, server):
    write_team(project, "a", team_text([member("%9")], "a"))
    write_team(project, "b", team_text([member("%9")], "b"))

    assert script(RECONCILE).stdout == ""
    assert "1 teammate" in script(RECONCILE, CLAUDE_CODE_SESSION_ID="a").stdout
    assert [reconcile_teams(["a", "b"]) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("case", ["in a worker", "no answer", "no tmux", "no known server"])
def test_unknown_is_not_dead(project, script, server, case):
    text = team_text([member("%9")])
    path = write_team(project, "ours", text)
    variables = {
        "in a worker": {"OKSTRA_WORKER_ID": "w"},
        "no answer": {"TMUX": f"{project.socket}-gone,1,0"},
        "no tmux": {"PATH": str(project.bin)},
        "no known server": {"OKSTRA_TMUX_SOCKET": "", "TMUX_TMPDIR": str(project.home)},
    }[case]

    done = script(RECONCILE, "--session-end", event={"session_id": "lead"}, **variables)

    assert (done.code, done.stderr, path.read_text()) == (0, "", text)
