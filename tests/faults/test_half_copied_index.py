import errno

import pytest

from okstra.git.own_index import OwnIndex
from tests.shop import Shop


def test_a_copy_of_the_index_that_is_cut_short_is_not_used(project, monkeypatch):
    def copy_half(source, target):
        target.write_bytes(source.read_bytes()[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    Shop(project)
    index = OwnIndex(project.root, project.root / ".git", project.home / "index")
    monkeypatch.setattr("shutil.copy2", copy_half)
    with pytest.raises(OSError, match="No space"):
        index.copy_worktree_index()

    index.load("HEAD")

    assert index.scan().tracked == {}
