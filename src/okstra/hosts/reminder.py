"""`okstra-compact-reminder.sh`: tell a lead whose context was compacted of its unfinished runs.

Nearly always there is none, and finding that out must cost little more than starting Python. So
this module does without `okstra.store`, and even `pathlib`.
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
    """The rule of `store.project.find_project_root`."""
    upward = [os.path.realpath(folder)]
    while (parent := os.path.dirname(upward[-1])) != upward[-1]:
        upward.append(parent)
    for path in upward:
        marker = os.path.join(path, ".okstra")
        if os.path.isdir(marker) and os.path.realpath(marker) != home:
            return path
    return next((path for path in upward if os.path.exists(f"{path}/.git")), upward[0])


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
