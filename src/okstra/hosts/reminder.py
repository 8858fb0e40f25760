"""`okstra-compact-reminder.sh`: tell a lead whose context was compacted of its unfinished runs.

There is nearly always none, and finding that out must cost little more than starting Python. So
this module imports neither `okstra.journal` nor `pathlib`.
"""

import json
import os
import sys

from okstra.hosts import session


def main() -> None:
    if session.is_inside_worker():
        return
    home = os.path.realpath(os.path.expanduser(os.environ.get("OKSTRA_HOME") or "~/.okstra"))
    try:
        root = project_root(session.hook_field("cwd") or ".", home)
    except FileNotFoundError:  # The current folder has been deleted.
        return
    if run_ids := _listed_runs(root, home):
        from okstra.hosts.unfinished import describe_unfinished

        sys.stdout.buffer.write(describe_unfinished(root, run_ids).encode(errors="replace"))


def project_root(folder: str, home: str) -> str:
    """Find the project root as `journal.project.find_project_root` does, without importing it."""
    upward = [os.path.realpath(folder)]
    while (parent := os.path.dirname(upward[-1])) != upward[-1]:
        upward.append(parent)
    roots = (path for path in upward if _is_project(path, home) or os.path.exists(f"{path}/.git"))
    return next(roots, upward[0])


def _is_project(folder: str, home: str) -> bool:
    marker = os.path.realpath(f"{folder}/.okstra")
    if not os.path.isdir(marker) or marker == home:
        return False
    is_default_home = marker == os.path.realpath(os.path.expanduser("~/.okstra"))
    is_used = any(os.path.exists(f"{marker}/{name}") for name in ("tasks", "project.json"))
    return is_used or not is_default_home


def _listed_runs(root: str, home: str) -> list[str]:
    try:
        with open(os.path.join(home, "active.jsonl"), "rb") as listing:
            lines = listing.readlines()
    except OSError:
        return []
    run_ids = []
    for line in lines:
        try:
            entry = json.loads(line)
            if entry["projectRoot"] == root and os.path.isdir(f"{root}/{entry['runDirRel']}"):
                run_ids.append(str(entry["runId"]))
        except (ValueError, LookupError, TypeError):
            continue
    return run_ids


if __name__ == "__main__":
    main()
