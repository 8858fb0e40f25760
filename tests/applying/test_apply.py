"""What `apply` makes of each kind of change, and of each state of a checkout."""

import shutil

import pytest

from okstra.applying.changes import RunChange
from okstra.git.repository import Repository

pytestmark = pytest.mark.usefixtures("quick_writer")

TOP, BOTTOM = (
    "sed -i.b '1s/.*/top/' a.txt; rm a.txt.b",
    "sed -i.b '$s/.*/bottom/' a.txt; rm a.txt.b",
)
BOTH = "top\n" + "".join(f"{number}\n" for number in range(2, 12)) + "bottom\n"
EVERY_KIND = rf"""
{TOP}; git mv b.txt moved.txt; chmod +x run; rm gone/deep/file
rm -r lib; echo file > lib; rm flat; mkdir flat; echo in > flat/in
rm link; mkdir link; echo real > link/file; rm plain; ln -s a.txt plain
printf '\0\1\2' > data.bin; : > empty; mkdir -p new/er; printf 'no end' > new/er/file
echo odd > "$(printf 'a "b"\tc\nd é')"; echo odd > ./-rf; echo odd > ':(glob)*'
"""
FOR_EVERY_KIND = """
mkdir -p gone/deep; echo x > gone/deep/file; echo r > run; echo f > flat; echo p > plain
mkdir ~/outside; echo theirs > ~/outside/file; ln -s ~/outside link; printf '\\0' > data.bin
"""


@pytest.mark.parametrize("way", ["edits", "commits", "patch"])
def test_every_kind_of_change_arrives(checkout, way):
    checkout.start(FOR_EVERY_KIND)
    work = checkout.change(f"{EVERY_KIND}rm -r gone; printf 'caf\\351' > latin")
    before = checkout.git_state()

    if way == "patch":
        (checkout.project.home / "patch").write_bytes(checkout.made.patch())
        checkout.sh("git apply ~/patch")
    else:
        assert checkout.apply(merge=way == "commits").error is None

    assert checkout.files() == checkout.files(work)
    assert checkout.sh("cat ~/outside/*") == "theirs"
    if way == "commits":
        assert (
            checkout.sh("git rev-parse HEAD; git diff-files; git status -s") == checkout.made.head
        )
    else:
        assert checkout.git_state() == before
    assert checkout.apply(merge=way == "commits").status == "already-applied"
    assert not list(checkout.root.glob(".git/okstra-apply/files-*"))


@pytest.mark.parametrize(
    "then",
    [
        pytest.param("", id="unstaged"),
        pytest.param("git add a.txt", id="staged"),
        pytest.param("echo other > b.txt; git add b.txt; echo more >> b.txt", id="partly-staged"),
        pytest.param("git commit -qam Mine", id="committed"),
        pytest.param("git checkout -q --detach", id="detached"),
        pytest.param("git rm -q --cached a.txt; echo a.txt >> .gitignore", id="ignored"),
        pytest.param("git update-index --assume-unchanged a.txt", id="assume-unchanged"),
        pytest.param("git update-index --skip-worktree a.txt", id="skip-worktree"),
        pytest.param("git update-index --split-index", id="split-index"),
        pytest.param("git rm -q --cached a.txt; git add -N a.txt", id="intent-to-add"),
    ],
)
def test_the_users_edit_is_merged_and_the_index_stays(checkout, then):
    checkout.start()
    checkout.change(TOP)
    checkout.sh(f"{BOTTOM}; chmod 600 a.txt; {then}")
    files, git_state = checkout.files(), checkout.git_state()

    assert checkout.apply().status == "applied"

    assert checkout.files() == files | {"a.txt": ("-rw-------", BOTH.encode())}
    assert checkout.git_state() == git_state


def test_a_change_follows_a_file_that_the_user_has_moved(checkout):
    checkout.start()
    checkout.change(TOP)
    checkout.sh(f"{BOTTOM}; mv a.txt lib/c.txt; git init -q empty")

    assert [file.path for file in checkout.apply().files] == ["lib/c.txt"]
    assert checkout.project.read("lib/c.txt") == BOTH


@pytest.mark.parametrize(
    ("change", "mine", "said"),
    [
        (TOP, "echo mine > a.txt", "conflicts with your version of a.txt"),
        (TOP, "rm a.txt", "conflicts with your version of a.txt"),
        ("rm a.txt", BOTTOM, "conflicts with your version of a.txt"),
        ("echo new > new", "echo mine > new", "conflicts with your version of new"),
        ("echo new > x.log; git add -f x.log", "echo mine > x.log", "your version of x.log"),
        (r"printf '\0a' > a.txt", r"printf '\0b' > a.txt", "your version of a.txt"),
        ("mkdir new; echo 1 > new/x", "echo mine > new", "new is in the way"),
        ("mkdir new; echo 1 > new/x", "mkdir ~/out; ln -s ~/out new", "new is in the way"),
        ("echo 1 > new", "mkdir new; echo mine > new/x", "new/x is in the way"),
        ("echo 1 > new", "mkfifo new", "new is in the way"),
        ("rm -r lib; echo 1 > lib", "echo mine > lib/x.log", "lib/x.log is in the way"),
        ("echo two >> lib/one", "mv lib ~/out; ln -s ~/out lib", "version of lib, lib/one"),
        ("mkdir new; echo 1 > new/x", "git init -q new", "new, which is a repository of its own"),
        ("echo two >> lib/one", "git sparse-checkout init --cone", "leaves out lib/one"),
        (TOP, "git rev-parse task > .git/MERGE_HEAD", "a merge is in progress"),
        (TOP, "git commit -q --allow-empty -m x; ! git rebase -x false HEAD~", "a rebase is in"),
        (
            TOP,
            "echo 1 > lib/one; git stash -q; echo 2 > lib/one; git commit -qam x; ! git stash pop",
            "unresolved conflict in lib/one",
        ),
        (
            "mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub",
            "",
            "adds or removes a submodule",
        ),
    ],
)
def test_what_cannot_be_applied_changes_nothing_even_by_force(checkout, change, mine, said):
    checkout.start()
    checkout.change(f"echo more >> b.txt; echo 0 > 0-first; {change}")
    checkout.sh(mine)
    before = checkout.everything(), checkout.files(checkout.project.home / "out")

    result = checkout.apply(force=True)

    assert not result.ok
    assert said in result.error
    assert not checkout.apply(merge=True, force=True).ok
    assert (checkout.everything(), checkout.files(checkout.project.home / "out")) == before


@pytest.mark.parametrize("index", ["", "git config index.sparse true; git read-tree -mu HEAD"])
@pytest.mark.parametrize("merge", [False, True])
def test_a_sparse_checkout_stays_sparse(checkout, merge, index):
    checkout.start()
    checkout.change(TOP)
    checkout.sh(f"git sparse-checkout init --cone; {index}")

    assert checkout.apply(merge=merge).error is None
    assert checkout.sh("ls; git status -s") == "a.txt\nb.txt" + ("" if merge else "\n M a.txt")


ROT13 = """printf '#!/bin/sh\\ntr a-z n-za-m' > rot; chmod +x rot
git config filter.f.clean ./rot; git config filter.f.smudge "tr a-z n-za-m"
git config filter.f.required true; echo 'a.txt filter=f' > .gitattributes"""
STRIP = "git config filter.f.clean 'grep -v output'; echo 'a.txt filter=f' > .gitattributes"
TO_CRLF = r"""awk '{printf "%s\r\n", $0}' a.txt > x; mv x a.txt"""


@pytest.mark.parametrize(
    ("setup", "mine", "expected"),
    [
        pytest.param(
            "git config core.autocrlf true", TO_CRLF, BOTH.replace("\n", "\r\n"), id="crlf"
        ),
        pytest.param("git config core.autocrlf true", "", BOTH, id="lf-despite-autocrlf"),
        pytest.param(
            "echo '* text=auto' > .gitattributes", TO_CRLF, BOTH.replace("\n", "\r\n"), id="auto"
        ),
        pytest.param(ROT13, "", BOTH, id="filter"),
        pytest.param(STRIP, "echo output >> a.txt", f"{BOTH}output\n", id="lossy-filter"),
    ],
)
def test_a_file_keeps_its_form_in_the_checkout(checkout, setup, mine, expected):
    checkout.start(setup)
    checkout.change(TOP)
    checkout.sh(f"{BOTTOM}; {mine}")

    assert checkout.apply().error is None
    assert (checkout.root / "a.txt").read_bytes() == expected.encode()
    assert checkout.apply().status == "already-applied"


def test_a_new_file_follows_the_attributes_that_come_with_it(checkout):
    checkout.start("echo '*.c text' > .gitattributes")
    checkout.change("echo '*.bat eol=crlf' >> .gitattributes; echo rem > x.bat")

    assert checkout.apply().error is None
    assert (checkout.root / "x.bat").read_bytes() == b"rem\r\n"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_a_file_in_lfs_arrives_with_its_content(checkout):
    checkout.start("git lfs install --local; git lfs track '*.big'; echo old > x.big")
    checkout.change("echo new > x.big; echo added > y.big")

    assert checkout.apply().error is None
    assert checkout.sh("cat x.big y.big") == "new\nadded"


def test_a_moved_submodule_comes_only_as_a_commit(checkout):
    pin = "git update-index --add --cacheinfo 160000,{},sub"
    checkout.start(f"mkdir sub; {pin.format('1' * 40)}")
    checkout.change(f"{TOP}; {pin.format('2' * 40)}")

    assert "Add --merge" in checkout.apply().error
    assert "git submodule update" in checkout.apply(merge=True).notes[-1]
    assert checkout.sh("git rev-parse HEAD:sub; git status -s") == "2" * 40


@pytest.mark.parametrize(("change", "error"), [("rm lib/one", None), (TOP, "outside the project")])
def test_a_project_in_a_subfolder_is_changed_only_there(checkout, change, error):
    checkout.start()
    checkout.change(change, root=checkout.root / "lib")

    result = checkout.apply()

    assert error in result.error if error else result.files[0].path == "one"
    assert checkout.sh("git status -s") == ("" if error else " D lib/one")
    assert (checkout.root / "lib").is_dir()


@pytest.mark.parametrize("merge", [False, True])
def test_a_linked_worktree_is_changed_and_not_the_main_one(checkout, merge):
    checkout.start()
    checkout.change(TOP)
    checkout.sh("git worktree add -q ~/linked")
    linked, made, before = checkout.project.home / "linked", checkout.made, checkout.everything()
    checkout.made = RunChange(
        Repository.of(linked), made.layout, "task", made.anchor, made.head, "passed"
    )

    assert checkout.apply(merge=merge).error is None
    assert checkout.sh("head -1 a.txt; git status -s", linked) == (
        "top" if merge else "top\n M a.txt"
    )
    assert checkout.everything() == before


def test_a_change_whose_first_commit_was_applied_earlier_adds_the_rest(checkout):
    checkout.start()
    checkout.change(f"{TOP}; git commit -qam First; sed -i.b s/top/summit/ a.txt; rm a.txt.b")
    checkout.sh(TOP)

    assert checkout.apply().error is None
    assert checkout.sh("head -1 a.txt") == "summit"


def test_a_merge_joins_the_users_commits_and_leaves_their_other_work(checkout):
    checkout.start()
    checkout.change(TOP)
    checkout.sh(f"{BOTTOM}; git commit -qam Mine; echo 1 >> b.txt; git add b.txt; echo 2 >> b.txt")

    assert checkout.apply(merge=True).commit == checkout.sh("git rev-parse main")

    assert checkout.sh("git rev-parse HEAD^2; git status -s") == f"{checkout.made.head}\nMM b.txt"
    assert checkout.sh("git show HEAD:a.txt") + "\n" == checkout.project.read("a.txt") == BOTH


def test_a_merge_after_a_plain_apply_commits_those_edits(checkout):
    checkout.start()
    checkout.change(f"{TOP}; echo new > new; rm b.txt")
    checkout.apply()

    assert checkout.apply(merge=True).commit == checkout.made.head
    assert checkout.sh("git status -s") == ""


@pytest.mark.parametrize("fix", [TOP, "echo fixed >> a.txt"], ids=["apart", "overlapping"])
def test_a_fix_of_uncommitted_work_is_merged_only_once_the_user_has_committed(checkout, fix):
    checkout.start()
    checkout.sh(f"{BOTTOM}; echo private > draft")
    checkout.change(fix, on_snapshot=True)
    before = checkout.everything()

    assert "Commit it first, or leave out --merge" in checkout.apply(merge=True).error
    assert checkout.everything() == before

    checkout.sh("git commit -qam Mine")
    assert checkout.apply(merge=True).status == "merged"
    assert checkout.sh("git log --format='%an %s'") == "Ed Fix\nTest Mine\nTest Start"
    assert checkout.sh("git diff task HEAD -- a.txt; git status -s") == "?? draft"
    assert checkout.apply(merge=True).status == "already-applied"


@pytest.mark.parametrize("more", ["", "echo new > test"], ids=["alone", "with-a-test"])
@pytest.mark.parametrize(
    ("work", "fix"), [(BOTTOM, "seq 12 > a.txt"), ("echo key > secret", "rm secret")]
)
def test_a_fix_that_takes_uncommitted_work_back_is_not_left_out(checkout, work, fix, more):
    checkout.start()
    checkout.sh(work)
    checkout.change(f"{fix}; {more}", on_snapshot=True)
    before = checkout.everything()

    assert "Commit it first, or leave out --merge" in checkout.apply(merge=True).error
    assert checkout.everything() == before

    assert checkout.apply().status == "applied"
    assert checkout.apply(merge=True).ok
    assert checkout.sh("git diff task; git status -s") == ""


def test_a_fix_of_an_untracked_file_is_applied_to_it(checkout):
    checkout.start()
    checkout.sh("git rm -q --cached a.txt; git commit -qm Less")
    checkout.change(TOP, on_snapshot=True)
    checkout.sh(BOTTOM)
    objects = checkout.sh("git count-objects")

    assert checkout.apply().status == "applied"
    assert checkout.project.read("a.txt") == BOTH
    assert checkout.sh("git count-objects; git status -s") == f"{objects}\n?? a.txt"


@pytest.mark.parametrize("since", ["", "echo z >> x"], ids=["untouched", "edited"])
def test_a_second_apply_doubles_no_hunk_among_lines_that_repeat(checkout, since):
    checkout.start("printf '%s\\n' c c a a c b c x y > x")
    checkout.change("printf '%s\\n' c c a a c b a a b c x y > x")
    checkout.sh("printf '%s\\n' c c a a b b b c x y > x")
    assert checkout.apply().status == "applied"
    checkout.sh(since)
    once = checkout.files()

    assert (checkout.apply().status, checkout.files()) == ("already-applied", once)

    checkout.sh("git checkout -q x")
    assert checkout.apply().status == "applied"
    assert checkout.sh("git diff task") == ""
