"""Wherever a defect hides in a change, a gated review fails or says that it left the file out.

Set OKSTRA_TEST_SEEDS to try more changes than the few that each test run does.
"""

import os
import random
from dataclasses import dataclass

import pytest

from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from tests.panel import report_of
from tests.review.spotter import seat_spotter

MARK = "HIDDEN_DEFECT_7391"
NAMES = [
    *("a.py", "zz/last.py", "src/pay.ts", "docs/guide.md", "Makefile", ".github/ci.yml"),
    *("é 한.py", 'quo"te.py', "tab\tand\nline.py", "back\\slash.py", "-dash.py", "b/b.py", "*.py"),
    *("not-utf-8-\udcff.py", ".okstra/hook.py", "build/gen.py", "diff --git a b"),
    *("package-lock.json", "vendor/lib.js", "app.min.js"),
]
EXCLUDED_BY_NAME = NAMES[-3:]
ENCODINGS = ["utf-8", "utf-8", "utf-8-sig", "latin-1", "shift_jis", "utf-16"]
LINES = [
    f"call({MARK})",
    f"x = '\x1b]0;{MARK}\x07'",
    f"x = '\0'; {MARK}",
    f"ok\r{MARK}\u2028",
    f"@@ -1 +1 @@ {MARK}",
    f"-- {MARK}",
    "y" * 99_990 + MARK + "y" * 250_000,
]


@dataclass
class Hiding:
    name: str
    action: str
    encoding: str


def text_of(rng, size, *, hidden=None):
    lines = [f"value_{n} = 'é{rng.random()}'" for n in range(size)]
    if hidden:
        lines.insert(rng.choice([0, size, rng.randint(0, size)]), hidden)
    return rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["\n", ""])


def make_change(rng, panel):
    """Commit a base, and leave a change that brings the mark in or takes it away."""
    root = panel.project.root
    name, old_name, *others = rng.sample(NAMES, rng.randint(2, 8))
    action = rng.choice(["add", "edit", "delete-line", "delete-file", "rename", "rename-away"])
    encoding, size = rng.choice(ENCODINGS), rng.choice([1, 30, 30, 9_000])

    def write(path, text, encoding="utf-8"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_bytes(text.encode(encoding, errors="replace"))

    seed, line = rng.random(), rng.choice(LINES)
    sound, marked = (text_of(random.Random(seed), size, hidden=h) for h in ("pass", line))
    before = {"edit": sound, "delete-line": marked, "delete-file": marked}.get(action)
    if before:
        write(name, before, rng.choice(["utf-8", encoding]) if action == "edit" else encoding)
    if action.startswith("rename"):
        write(old_name, sound, encoding)
    write(".gitattributes", rng.choice(["", "* -diff\n", "* binary\n"]))
    panel.commit()

    if action == "rename-away":
        name = f"vendor/{os.path.basename(old_name)}.moved"
    if action.startswith("rename"):
        (root / old_name).unlink()
    if action == "delete-file":
        (root / name).unlink()
    else:
        write(name, sound if action == "delete-line" else marked, encoding)
    for other in others:
        write(other, text_of(rng, rng.choice([1, 200, 4_000, 12_000])))
    if rng.random() < 0.3:
        write(".gitattributes", "* linguist-generated -diff\n")
    return Hiding(name, action, encoding)


def scope_flags(rng, panel, hiding):
    scope = rng.choice(["uncommitted", "staged", "branch"])
    if scope == "branch":
        panel.git("switch", "-qc", "topic")
    if scope != "uncommitted" or hiding.name.startswith(".okstra"):
        panel.git("add", "-A")
    if scope == "branch":
        panel.git("commit", "-qm", "Change")
    return {"uncommitted": [], "staged": ["--staged"], "branch": ["--base", "main"]}[scope]


@pytest.mark.parametrize("seed", range(int(os.environ.get("OKSTRA_TEST_SEEDS", 24))))
def test_a_gate_never_passes_a_defect_in_a_file_that_it_does_not_list_as_excluded(
    project, panel, seed
):
    rng = random.Random(seed)
    hiding = make_change(rng, panel)
    flags = [*scope_flags(rng, panel, hiding), "--max-parts", rng.choice([1, 2, 10, 10])]
    for name in ["ann", "bob"][: rng.randint(1, 2)]:
        seat_spotter(panel, name, MARK, fails_on=rng.choice(["", "", "", "", "part-2"]))

    done = project.okstra(
        "review", "--fail-on", "high", "--workers", ",".join(panel.names), "--json", *flags
    )

    report, path = report_of(done), os.fsencode(hiding.name).decode(errors="backslashreplace")
    coverage = report["coverage"]
    excluded, unexamined = (
        [f["path"] for f in coverage[key]] for key in ("excluded", "unexamined")
    )
    listed = sorted([*coverage["examined"], *excluded, *unexamined])
    assert listed == sorted(report["meta"]["changedFiles"])
    assert listed.count(path) == 1, hiding
    assert done.code == 1 or path in excluded, hiding
    if path in coverage["examined"]:
        assert report["findings"], hiding
    if path in excluded:
        is_moved = hiding.action == "rename-away"
        assert hiding.encoding == "utf-16" or hiding.name in EXCLUDED_BY_NAME or is_moved, hiding
    prompts = project.root.glob(".okstra/tasks/**/prompts/*.md")
    assert all(len(prompt.read_text()) <= MAX_PROMPT_CHARACTERS for prompt in prompts)
