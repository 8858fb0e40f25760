"""A review reads a changed file up to its limit, and only lists a larger one."""

import os

import pytest

from okstra.git import snapshots
from okstra.git.exclusions import Content
from okstra.util.errors import BadInput
from tests.limits.capped import MIB, capped
from tests.panel import report_of

LFS_FILE = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5000\n"


def test_files_at_the_limit_and_past_it(project, panel):
    panel.commit()
    panel.seat("ann")
    project.write("at.py", "a" * 10 * MIB)
    project.write("past.py", "a" * (10 * MIB + 1))
    with (project.root / "huge.py").open("wb") as file:
        file.truncate(50 * 2**30)

    done = capped(project, "review", "--workers", "ann", "--dry-run", "--json", memory=2**31)

    assert {file["path"]: file["reason"] for file in done.json["coverage"]["excluded"]} == {
        "huge.py": "larger than 10 MiB",
        "past.py": "larger than 10 MiB",
    }
    # It is read, but ten parts cannot hold it.
    assert [file["path"] for file in done.json["coverage"]["unexamined"]] == ["at.py"]


def test_a_tracked_file_that_has_grown_huge_keeps_the_gate_shut(project, panel):
    project.write("grown.py", "a = 1\n")
    panel.commit()
    panel.seat("ann")
    project.write("small.py", "b = 2\n")
    os.truncate(project.root / "grown.py", 50 * 2**30)
    review = ("review", "--workers", "ann", "--fail-on", "high", "--json")

    done = capped(project, *review, memory=2**31)

    [file] = report_of(done)["coverage"]["unexamined"]
    assert (done.code, file["path"]) == (1, "grown.py")
    assert "has grown by more than 1 GiB" in file["reason"]
    assert capped(project, *review, "--exclude", "grown.py", memory=2**31).code == 0


@pytest.mark.parametrize(
    ("staged", "size", "is_left_out"),
    [
        pytest.param("a" * 2000, 2100, False, id="at-the-limit"),
        pytest.param("a" * 2000, 2101, True, id="past-it"),
        pytest.param(LFS_FILE, 5100, False, id="lfs-at-the-limit"),
        pytest.param(LFS_FILE, 5101, True, id="lfs-past-it"),
    ],
)
def test_growth_counts_from_the_staged_version(
    project, panel, monkeypatch, staged, size, is_left_out
):
    monkeypatch.setattr(snapshots, "MAX_GROWTH_BYTES", 100)
    project.write("inner/da*ta", staged)
    panel.commit()
    project.write("inner/da*ta", "b" * size)

    left_out = snapshots.unfreezable_files(project.root / "inner")

    assert left_out == ({b"da*ta": Content.OUTGROWN} if is_left_out else {})


def test_a_question_that_needs_a_copy_of_huge_files_is_refused(project, panel):
    project.write("grown", "a")
    panel.commit()
    for name, size in {"grown": 2**31, "new": 2**31, "big": 11 * MIB}.items():
        project.write(name, "")
        os.truncate(project.root / name, size)

    with pytest.raises(BadInput, match=r"more than 1 GiB is new in grown(,| and) new\. "):
        snapshots.refuse_huge_files(project.root)
