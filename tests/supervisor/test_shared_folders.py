"""What the user is told when the changes in a shared folder cannot all be listed."""

import subprocess

from tests.support import agent


def test_a_folder_that_cannot_be_compared_does_not_pass_for_unchanged(project):
    subprocess.run(["git", "init", "-q"], cwd=project.root, env=project.env, check=True)
    project.define_providers(mine="echo damaged > .git/index; echo done")

    done = project.dispatch([agent("w", "mine")])

    [change] = done.json["unattributedChanges"]
    assert "could not be compared: git status failed" in change
    assert "could not be compared" in project.okstra("status").stdout


def test_changes_past_the_list_are_counted(project):
    project.define_providers(mine="touch $(seq 1000 1249); echo done")

    changes = project.dispatch([agent("w", "mine")]).json["unattributedChanges"]

    assert (len(changes), changes[-1]) == (201, "(and 50 more)")
