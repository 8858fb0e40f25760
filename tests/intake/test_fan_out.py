import io
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.fields import is_worker_id
from okstra.intake import fan_out, items
from okstra.util.errors import BadInput
from tests.intake.test_batches import check, faults
from tests.support import agent, job


def each(*given_items, command="true", **keys):
    return job("doc", command, forEach={"items": list(given_items)}, **keys)


def matches(project, glob):
    return [
        one.item for one in check(project, [job("doc", "true", forEach={"glob": glob})]).plan.jobs
    ]


@given(st.text(min_size=1, max_size=128).filter(is_worker_id), st.lists(st.text(), max_size=8))
def test_ids_are_valid_unique_and_do_not_depend_on_other_items(group, texts):
    texts = [*texts, "A", "a", "a", "x" * 500, "é" * 500, "x-audit", "x"]

    ids = list(fan_out.member_ids(group, texts))

    assert all(map(is_worker_id, ids))
    assert len({name.casefold() for name in ids}) == len(texts)
    assert list(fan_out.member_ids(group, ["a new first item", *texts]))[1:] == ids


@pytest.mark.parametrize("place", ["repository", "no repository"])
def test_a_glob_is_sorted_and_skips_what_git_ignores(project, place):
    for name in ("z.py", "src/b.py", "src/a b.py", "src/c.js", "build/x.py", ".okstra/own.py"):
        project.write(name, "")
    project.write(".gitignore", "build/\n")
    project.write("vendor/lib/v.py", "")
    subprocess.run(["git", "init", "-q", project.root / "vendor/lib"], check=True)
    if place == "repository":
        gone = project.write("gone.py", "")
        subprocess.run(
            "git init -q && git add gone.py .okstra", shell=True, cwd=project.root, check=True
        )
        gone.unlink()

    assert matches(project, "**/*.py") == ["src/a b.py", "src/b.py", "vendor/lib/v.py", "z.py"]
    assert matches(project, "*.py") == ["z.py"]
    assert matches(project, "./src/[bc].{py,js}") == ["src/b.py", "src/c.js"]


def test_a_glob_works_without_git(project, monkeypatch):
    project.write("src/a.py", "")
    project.write(".okstra/own.py", "")
    monkeypatch.setenv("PATH", str(project.bin))

    assert matches(project, "**/*.py") == ["src/a.py"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n\t\n"])
def test_lines_as_people_save_them(project, encoding, newline):
    (project.root / "list.txt").write_bytes(newline.join(["a b", "#é", "-c"]).encode(encoding))

    plan = check(project, [job("doc", "true", forEach={"lines": "list.txt"})]).plan

    assert [one.item for one in plan.jobs] == ["a b", "#é", "-c"]


@pytest.mark.parametrize(("text", "limit"), [(b"y\n", "100,000"), (b"y", "65,536 bytes")])
def test_endless_input_is_refused_at_its_limit(text, limit):
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = (text * len(buffer))[: len(buffer)]
            return len(buffer)

    with pytest.raises(BadInput, match=limit):
        items.read_items(io.BufferedReader(Endless()), "standard input")


def test_the_item_is_filled_in_once(project):
    project.write("brief.md", "Read {item}")
    keys = {"prompt": None, "promptPath": "brief.md", "resultPath": "out/{item}.md"}

    checked = check(project, [agent("doc", "claude", forEach={"items": ["a/{item}", 7]}, **keys)])

    assert [(checked.prompts[j.prompt_digest], j.result_path) for j in checked.plan.jobs] == [
        ("Read a/{item}", "out/a/{item}.md"),
        ("Read 7", "out/7.md"),
    ]
    assert len(checked.prompts) == 2


@pytest.mark.parametrize(
    ("key", "template", "item"),
    [
        ("resultPath", "out/{item}.md", "../README"),
        ("resultPath", "{item}", "/tmp/x"),
        ("resultPath", "{item}", "~/x"),
        ("resultPath", "{item}", "link/x"),
        ("resultPath", "{item}", ".git/hooks/pre-commit"),
        ("cwd", "{item}", ".."),
        ("cwd", ".{item}", "."),
        ("promptPath", "{item}", "../secret"),
    ],
)
def test_an_item_leads_no_path_out(project, key, template, item):
    (project.root / "link").symlink_to(project.home)

    assert faults(project, [each(item, **{key: template})]) == [
        f'job "doc", {key}: the item "{item}" leads out of the folder that this names'
    ]


@pytest.mark.parametrize(
    ("jobs", "fault"),
    [
        ([job("doc", "true", forEach={"glob": "*.rs"})], 'the glob "*.rs" matches no file'),
        ([job("doc", "true", forEach={"glob": "../*"})], "leads out of"),
        ([job("doc", "true", forEach={"glob": "*", "lines": "a"})], "exactly one of"),
        ([job("doc", "true", forEach={"lines": "none.txt"})], "none.txt: No such file"),
        ([each(), job("merge", "true", dependsOn=["doc"])], '"items" is empty'),
        ([each("a", command="cat <<'END'\n{item}\nEND")], "a here-document whose end is quoted"),
        ([each("a\0b")], "item 1 holds a NUL"),
        ([each(*["x"] * 100_000), job("one", "true")], "the limit of 100,000"),
        ([each(*["x"] * 3000, prompt="y" * 100_000)], "the limit of 256 MiB"),
        ([each("a"), job("doc", "true")], "duplicate id"),
        ([each("a", "b", dependsOn=["m"]), job("m", "true", dependsOn=["doc"])], "cycle"),
        ([each("a", "b", round=2), job("m", "true", dependsOn=["doc"])], "a later round"),
        ([each("a", "b", dependsOn=["nobody"])], 'job "doc", dependsOn[0]: no job is named'),
        ([agent("doc", "clod", forEach={"items": ["a", "b"]})], 'job "doc", provider: "clod"'),
        ([each("a", "b", "c", access="write")], 'its jobs could write in "." at the same time'),
        ([agent("m", "claude", inputs=True)], "inputs: name the jobs"),
    ],
)
def test_a_fault_is_named_once(project, jobs, fault):
    [found] = faults(project, jobs)

    assert fault in found


def test_the_list_of_items_does_not_count_against_each_job(project):
    texts = [f"{number:02000}" for number in range(1000)]

    assert [one.item for one in check(project, [each(*texts)]).plan.jobs] == texts


def test_many_faulty_items_are_counted(project):
    found = faults(project, [each(*map(str, range(50)), cwd="{item}")])

    assert found[4:] == [
        'job "doc", cwd: there is no folder "4"',
        'job "doc", cwd: 45 more items with such a fault',
    ]


def test_a_writer_may_follow_a_group_of_writers(project):
    project.write("a/x", "")
    project.write("b/x", "")
    writers = each("a", "b", cwd="{item}", access="write")

    assert (
        len(check(project, [writers, job("m", "true", access="write", dependsOn="doc")]).plan.jobs)
        == 3
    )


def test_a_prompt_file_that_grows_past_the_limit_is_refused_before_any_job_is_made(project):
    project.write("prompt.md", "{item}" + "x" * 200_000)
    group = {"workerId": "a", "provider": "claude", "promptPath": "prompt.md"}

    [found] = faults(project, [group | {"forEach": {"items": list(map(str, range(2000)))}}])

    assert "forEach: counted once for each item" in found


def test_lists_that_were_joined_have_no_bom_in_their_items():
    joined = b"".join(text.encode("utf-8-sig") for text in ("a\r\n", "\r\n", "b\r\n"))

    assert items.read_items(io.BytesIO(joined), "standard input") == ["a", "b"]
