"""Throwaway copies of a project that is not in git."""

import errno
import os
import shutil

import pytest

from okstra.contracts.batch import ThrowawayCopy
from okstra.git import copies
from okstra.journal.layout import RunLayout


@pytest.fixture
def layout(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "app.py").write_text("print(1)\n")
    return RunLayout(root, "adhoc", "review", 1)


def test_a_file_that_cannot_be_copied_is_left_out(layout, tmp_path):
    os.mkfifo(layout.root / "pipe")

    copies.make_copies(layout, ThrowawayCopy(folder=str(tmp_path / "copy"), tree=None))

    assert os.listdir(tmp_path / "copy") == ["app.py"]


def test_a_full_disk_does_not_pass_for_a_whole_copy(layout, tmp_path, monkeypatch):
    def no_room(*_arguments, **_options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfile", no_room)

    with pytest.raises(OSError, match="No space left") as raised:
        copies.make_copies(layout, ThrowawayCopy(folder=str(tmp_path / "copy"), tree=None))
    assert raised.value.errno == errno.ENOSPC


def test_a_copy_with_read_only_folders_is_removed(layout, tmp_path):
    copy = ThrowawayCopy(folder=str(tmp_path / "copy"), tree=None)
    (tmp_path / "copy/cache/module").mkdir(parents=True)
    (tmp_path / "copy/cache").chmod(0o500)

    copies.remove_copy(layout, copy)

    assert not (tmp_path / "copy").exists()
