from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.git import registry
from okstra.git.command import git_or_none
from okstra.git.repository import Repository
from okstra.journal.project import reserve_run
from okstra.util import locks
from okstra.util.errors import BadInput


def test_the_anchor_is_fixed_by_the_first_claim(user):
    anchor = user.head
    user.git("config", "branch.autoSetupMerge", "always")
    assert registry.peek_task(user.repo, "t") is None
    assert not registry.registry_file().parent.exists()

    place = registry.claim_task(user.repo, "t", "okstra/t")
    user.commit({})

    assert (place.branch, place.anchor, user.repo.tip("okstra/t")) == ("okstra/t", anchor, anchor)
    assert (
        registry.claim_task(user.repo, "t", "other") == registry.peek_task(user.repo, "t") == place
    )
    assert "okstra" not in user.read(".git/config")


@pytest.mark.parametrize(
    ("existing", "wanted", "branch"),
    [
        ("other", "okstra/a:b..c.lock", "okstra/a-b-c-lock"),
        ("other", "okstra/작업/हिंदी", "okstra/작업/हिंदी"),
        ("other", "-//.@{", "task"),
        ("okstra/t", "okstra/t", "okstra/t-2"),
        ("okstra/T", "okstra/t", "okstra/t-2"),
        ("okstra/t-s12", "okstra/t", "okstra/t-2"),
        ("okstra/t-s1/x", "okstra/t", "okstra/t-2"),
        ("okstra/t/x", "okstra/t", "okstra/t-2"),
        ("okstra/t", "okstra/t-s1", "okstra/t-s1-2"),
        ("okstra/t-sane", "okstra/t", "okstra/t"),
        ("okstra", "okstra/t/u", "okstra-t-u"),
        ("okstra", "okstra/s1", "okstra-s1-2"),
    ],
)
def test_a_branch_is_valid_and_clashes_with_none(user, existing, wanted, branch):
    user.git("branch", existing)

    assert registry.claim_task(user.repo, "t", wanted).branch == branch
    assert user.repo.tip(branch) == user.head


@given(st.lists(st.sampled_from([".", "/", "-", ".lock", "é" * 59]) | st.text(max_size=3)))
def test_git_accepts_the_name_made_of_any_text(parts):
    name = registry.branch_name("".join(parts))

    assert git_or_none(Path("/"), "check-ref-format", f"refs/heads/{name}") == ""
    assert not name.startswith("-")
    assert len(name.encode()) <= 120


def test_claims_at_once_agree_on_one_place_for_each_task(user):
    repo, wishes = user.repo, {"a": "x/y", "b": "x/y", "c": "x-y"}

    with ThreadPoolExecutor(9) as pool:
        places = list(pool.map(lambda k: registry.claim_task(repo, k, wishes[k]), "abc" * 3))

    assert places == places[:3] * 3
    assert len({p.branch for p in places}) == len({p.folder for p in places}) == 3


def test_two_projects_in_one_repository_share_no_task(user):
    user.commit({"a/app/x": "", "b/app/x": ""})

    a, b = (registry.claim_task(Repository.of(user.top / n / "app"), "t", "t") for n in "ab")

    assert (a.branch, a.prefix, b.branch, b.prefix) == ("t", "a/app/", "t-2", "b/app/")
    assert Path(a.folder).parent != Path(b.folder).parent


def test_a_task_whose_branch_was_deleted_starts_anew_clear_of_its_old_stages(user):
    old = registry.claim_task(user.repo, "t", "t")
    user.git("branch", "--move", "t", "t-s1")
    head = user.commit({})

    assert registry.peek_task(user.repo, "t") is None
    new = registry.claim_task(user.repo, "t", "t")

    assert (new.branch, new.anchor, user.repo.tip("t-s1")) == ("t-2", head, old.anchor)
    assert [task.place for task in registry.read().tasks] == [new]


def test_a_stage_is_held_only_while_its_run_lives(user):
    repo, place = user.repo, registry.claim_task(user.repo, "t", "t")
    first, second = (reserve_run(user.top, "t", "implementation") for _ in range(2))

    with locks.locked(first.owner_lock):
        assert registry.claim_stage(repo, place, 1, first) is None
        assert registry.claim_stage(repo, place, 1, first) is None
        assert registry.claim_stage(repo, place, 2, second) is None
        assert registry.claim_stage(repo, place, 1, second) == first.run_id
    with locks.locked(second.owner_lock):
        assert registry.claim_stage(repo, place, 1, second) is None
        assert registry.claim_stage(repo, place, 1, first) == second.run_id


@pytest.mark.parametrize("content", [b"", b"\xff", b"{}", b'{"schemaVersion":"2.0","tasks":[]}'])
def test_a_damaged_registry_is_refused_and_left_as_it_is(user, content):
    registry.claim_task(user.repo, "t", "t")
    registry.registry_file().write_bytes(content)

    with pytest.raises(BadInput, match=r"registry\.json cannot be read.*move it away"):
        registry.claim_task(user.repo, "u", "u")

    assert registry.registry_file().read_bytes() == content
    registry.registry_file().unlink()
    assert registry.claim_task(user.repo, "t", "t").branch == "t-2"


def test_a_home_that_cannot_be_written_is_named(user, monkeypatch):
    monkeypatch.setenv("OKSTRA_HOME", str(user.top / "a.txt"))

    with pytest.raises(BadInput, match="OKSTRA_HOME to be a writable folder"):
        registry.claim_task(user.repo, "t", "t")
