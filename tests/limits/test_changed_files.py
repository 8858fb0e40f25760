"""A review reads a changed file up to its limit, and only lists a larger one."""

from tests.limits.capped import MIB, capped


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
