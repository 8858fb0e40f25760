import os
import stat
import subprocess
import sys

import psutil
import pytest

from okstra.util.scratch import ScratchFolder
from tests.support import is_alive, wait_until

OWNER = """
import sys
from okstra.util.scratch import ScratchFolder
folder = ScratchFolder(sys.argv[1])
print(flush=True)
sys.stdin.read()
"""


def test_it_is_private_and_only_it_is_removed(tmp_path):
    (parent := tmp_path / "a $(b) *").mkdir()
    folder, other = ScratchFolder(parent), ScratchFolder(parent)
    (folder.path / "link").symlink_to(other.path)
    assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700

    folder.close()

    assert list(parent.iterdir()) == [other.path]
    other.close()


def test_it_goes_when_its_owner_and_the_owners_children_are_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", OWNER, tmp_path], **pipes) as owner:
        owner.stdout.readline()
        tree, [_folder] = owner.children(recursive=True), tmp_path.iterdir()

        for process in [*owner.children(), owner]:
            process.kill()

    wait_until(lambda: not any(map(is_alive, tree)))
    assert list(tmp_path.iterdir()) == []


def test_a_parent_that_cannot_take_it_is_named(tmp_path):
    with pytest.raises(OSError, match=r"no folder can be made in it .*No such file.*missing"):
        ScratchFolder(tmp_path / "missing")


def test_a_backslash_in_its_parents_name_is_no_escape(tmp_path):
    (parent := tmp_path / "DOMAIN\\tom").mkdir()

    folder = ScratchFolder(parent)
    assert list(parent.iterdir()) == [folder.path]
    folder.close()


def test_a_read_only_folder_inside_it_goes_too(tmp_path):
    folder = ScratchFolder(tmp_path)
    (folder.path / "closed/inner").mkdir(parents=True)
    (folder.path / "closed").chmod(0o500)

    folder.close()

    assert list(tmp_path.iterdir()) == []


def test_a_review_that_is_killed_while_it_takes_its_snapshot_leaves_none(project, panel, tmp_path):
    project.write(".gitattributes", "*.txt filter=slow\n")
    panel.commit()
    panel.seat("ann")
    project.write("new.txt", "text\n")
    os.mkfifo(gate := tmp_path / "gate")
    panel.git("config", "filter.slow.clean", f"cat {gate} -")
    (temporary := tmp_path / "temporary").mkdir()
    project.env["TMPDIR"] = str(temporary)
    review = project.start("review", "--workers", "ann")

    with gate.open("w"):  # This returns once git has started the filter.
        assert list(temporary.glob("okstra-*"))
        gate.unlink()
        tree = psutil.Process(review.pid).children(recursive=True)
        review.kill()
        wait_until(lambda: not list(temporary.glob("okstra-*")))
    project.finish(review)
    wait_until(lambda: not any(map(is_alive, tree)))
