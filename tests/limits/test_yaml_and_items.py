"""The limits of a YAML jobs file, and of the items that a job fans out over."""

import json
import subprocess

import pytest

from tests.limits.capped import MIB, capped, refusal
from tests.support import job


def laughs(first, levels):
    """Each level holds the one before ten times."""
    rows = (f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels))
    return "\n".join([f"x-0: &a0 {first}", *rows])


def over(items, **keys):
    return json.dumps(job("a", "true", forEach={"items": items}) | keys)


def numbers(count):
    return list(map(str, range(count)))


PAST_A_LIMIT = {
    "nesting": (lambda: "[" * 65 + "]" * 65, "limit of 64 levels"),
    "endless-nesting": (lambda: "- " * MIB, "limit of 64 levels"),
    "nesting-by-alias": (
        lambda: (
            "x-0: &a0 a\n"
            + "".join(f"x-{n + 1}: &a{n + 1} {'[' * 60}*a{n}{']' * 60}\n" for n in range(100))
            + "workerId: *a100\ncommand: a"
        ),
        "limit of 64 levels",
    ),
    "aliased-values": (lambda: laughs("a", 30), "limit of 1,000,000 values"),
    "aliased-text": (lambda: laughs("a" * MIB, 4), "limit of 64 MiB"),
    "items": (lambda: over(numbers(100_001)), "100,000"),
    "item": (lambda: over(["é" * 32_769]), "limit of 65,536 bytes"),
    "keys": (lambda: over(numbers(300), env={"A": "a" * MIB}), "limit of 256 MiB"),
    "filled-prompts": (
        lambda: over(["a" * 65_536], command=None, provider="claude", prompt="{item}" * 100_000),
        "limit of 256 MiB",
    ),
    "filled-command": (
        lambda: over(["a" * 65_536], command=["echo", "{item}" * 100_000]),
        "limit of 256 MiB",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(project, name):
    text, complaint = PAST_A_LIMIT[name]

    assert complaint in refusal(project, "dispatch", project.write("jobs.yaml", text()))


def test_the_longest_item_reaches_its_command(project):
    project.write("jobs.json", over(["é" * 32_768], command="printf %s {item} > seen"))

    assert capped(project, "dispatch", "jobs.json").code == 0
    assert project.read("seen") == "é" * 32_768


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (["yes"], "limit of 100,000"),
        (["yes", " " * 60_000], "limit of 64 MiB"),
        (["cat", "/dev/zero"], "limit of 65,536 bytes"),
    ],
    ids=["items", "blank-lines", "one-line"],
)
def test_endless_items(project, source, complaint):
    with subprocess.Popen(source, stdout=subprocess.PIPE) as writer:
        said = refusal(project, "map", "--command", "true", stdin=writer.stdout)
        writer.kill()

    assert complaint in said
