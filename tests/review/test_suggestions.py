"""A finding's title and suggestion, from a worker's answer to the report."""

import json
from pathlib import Path

import pytest

from okstra.contracts.findings import Claim, Edit, ProposedFix
from okstra.review.answers.analysis import read_analysis
from okstra.review.citations import CitationChecker
from okstra.review.rules.suggestions import fit
from tests.panel import analysis, finding, report_of

CODE = [
    "def total(items):",
    "    for item in items:",
    "        amount = item.price",
    "        log(amount)",
    "    log(amount)",
    "    return amount",
]
FIXED = "        amount += item.price"


def read(**keys):
    entry = finding("The total is the last price", "cart.py", 3, "amount = item.price", **keys)
    [found] = read_analysis(json.dumps(analysis(entry))).findings
    return found


def checked(folder, suggestion, content=None):
    """The first line and the new lines of a suggestion that applies, or else why it does not."""
    (folder / "cart.py").write_bytes(content or "\n".join(CODE).encode())
    found = read(suggestion=suggestion)
    if found.proposed_fix is None:
        return None
    fix = CitationChecker(folder).check_fix(found.proposed_fix, Claim(worker="ann", finding=found))
    if isinstance(fix, str):
        return fix
    assert fix.original == CODE[fix.start_line - 1 : fix.end_line]
    return fix.start_line, fix.replacement


def proposal(original=CODE[2], replacement=FIXED, **keys):
    return {"path": "cart.py", "line": 3, "original": original, "replacement": replacement} | keys


@pytest.mark.parametrize(
    ("suggestion", "outcome"),
    [
        pytest.param(proposal(), (3, [FIXED]), id="as-asked"),
        pytest.param(proposal(line=5, path="b/cart.py"), (3, [FIXED]), id="a-little-off"),
        pytest.param(proposal(line=None, path=None), (3, [FIXED]), id="no-place"),
        pytest.param(proposal([CODE[2]], [FIXED, ""]), (3, [FIXED, ""]), id="lists"),
        pytest.param(proposal(CODE[2] + "\r\n", FIXED + "\r\n"), (3, [FIXED]), id="line-ends"),
        pytest.param(proposal(CODE[2].strip()), (3, [FIXED]), id="original-not-indented"),
        pytest.param(
            proposal("amount = item.price", "if item:\n    go()"),
            (3, ["        if item:", "            go()"]),
            id="neither-indented",
        ),
        pytest.param(proposal(CODE[3], "", line=4), (4, []), id="deletion"),
        pytest.param(proposal(CODE[4], CODE[3], line=5), (5, [CODE[3]]), id="only-the-indent"),
        pytest.param(proposal(None, startLine=3, endLine=4), (3, [FIXED]), id="cited-not-quoted"),
        pytest.param(FIXED.strip(), (3, [FIXED]), id="bare-code"),
        pytest.param(f"```py\n{FIXED}\n```", (3, [FIXED]), id="fenced-code"),
        pytest.param(proposal(line=900), "no-match", id="no-such-line"),
        pytest.param(proposal("amount = item.cost"), "no-match", id="misquoted"),
        pytest.param(proposal("item.price"), "no-match", id="part-of-a-line"),
        pytest.param(proposal("log(amount)\nlog(amount)"), "no-match", id="indents-lost"),
        pytest.param(proposal(None, line=6), "no-match", id="neither-cited-nor-quoted"),
        pytest.param(proposal("log(amount)", line=2), "ambiguous", id="twice"),
        pytest.param(proposal(replacement=CODE[2] + " "), "no-change", id="no-op"),
        pytest.param(CODE[2].strip(), "no-change", id="bare-no-op"),
        pytest.param(proposal(path="../cart.py"), "no-such-file", id="outside"),
        pytest.param(proposal(path="basket.py"), "no-such-file", id="missing"),
        pytest.param(proposal(replacement="a = 1 # \u202e"), "hidden-characters", id="bidi"),
        pytest.param(proposal(replacement="x\n" * 101), "malformed", id="too-long"),
        pytest.param(proposal(replacement=None), "malformed", id="no-replacement"),
        pytest.param(proposal(original=7), "malformed", id="original-no-text"),
        pytest.param("Use `+=` on amount", "malformed", id="advice"),
        pytest.param("add the prices up instead", "malformed", id="plain-advice"),
        pytest.param(42, "malformed", id="a-number"),
        pytest.param(proposal(path="<optional: the file to change>"), None, id="template"),
        pytest.param(proposal("", ""), None, id="emptied"),
        pytest.param("N/A", None, id="none"),
    ],
)
def test_a_suggestion_applies_or_is_dropped_with_a_reason(tmp_path, suggestion, outcome):
    assert checked(tmp_path, suggestion) == outcome


def test_a_bom_and_crlf_are_no_part_of_the_lines(tmp_path):
    content = "\r\n".join(CODE).encode("utf-8-sig")

    assert checked(tmp_path, proposal(CODE[0], "def f():", line=1), content) == (1, ["def f():"])


@pytest.mark.parametrize(
    ("edits", "outcome"),
    [
        pytest.param([(2, 3, 2, 4, "+=")], (2, ["a = 1"], ["a += 1"]), id="within-a-line"),
        pytest.param([(1, 1, 2, 1, "")], (1, ["import os"], []), id="a-whole-line"),
        pytest.param([(2, 1, 3, 1, "")], (2, ["a = 1"], []), id="the-last-line"),
        pytest.param(
            [(2, 5, 2, 6, "sys"), (1, 8, 1, 10, "sys")],
            (1, ["import os", "a = 1"], ["import sys", "a = sys"]),
            id="two",
        ),
        pytest.param([(2, 1, 2, 4, ""), (2, 2, 2, 5, "")], "no-match", id="overlapping"),
        pytest.param([(1, 1, 1, 12, "")], "no-match", id="past-the-line"),
        pytest.param([(7, 1, 7, 2, "")], "no-match", id="past-the-file"),
    ],
)
def test_an_analysers_edits_become_whole_lines(edits, outcome):
    edits = [Edit(**dict(zip(Edit.model_fields, edit, strict=True))) for edit in edits]

    assert fit(ProposedFix(edits=edits), ["import os", "a = 1"], range(0)) == outcome


@pytest.mark.parametrize(
    ("given", "title"),
    [
        (" Wrong\ntotal\x1b[2J", "Wrong total"),
        ("price " * 30, "price " * 12 + "price…"),
        *((bad, None) for bad in ("", 7, ["a"], {"a": 1}, "<a name for the defect>", "...")),
    ],
)
def test_a_bad_title_never_loses_the_finding(given, title):
    assert read(title=given).title == title


def test_a_review_keeps_what_applies_and_says_what_it_dropped(project, panel):
    panel.commit()
    project.write("cart.py", "\n".join(CODE) + "\n")
    total = finding("The total is only the last price", "cart.py", 3, "amount = item.price")
    empty = finding("An empty basket raises NameError", "cart.py", 6, "return amount")
    panel.seat("ann", total | {"severity": "low", "suggestion": proposal("x")}, reverify={})
    panel.seat(
        "bob",
        total | {"severity": "high", "title": "Wrong total", "suggestion": proposal()},
        empty | {"suggestion": proposal("return nothing", line=6)},
    )

    done = project.okstra("review", "--workers", "ann,bob", "--json")

    first, second = report_of(done)["findings"]
    assert (first["title"], first["suggestion"]["replacement"]) == ("Wrong total", [FIXED])
    assert [item["severity"] for item in first["sourceItems"]] == ["low", "high"]
    assert not {"title", "suggestion"} & set(second)
    assert second["droppedSuggestions"] == [{"worker": "bob-worker", "fault": "no-match"}]
    stem = done.json["reportDataPath"].removesuffix("data.json")
    markdown = Path(f"{stem}md").read_text()
    assert markdown.startswith("# Review of the uncommitted work on main\n")
    assert "A suggested fix was dropped: its lines do not match the code." in markdown
    [fix] = json.loads(Path(f"{stem}sarif").read_text())["runs"][0]["results"][0]["fixes"]
    assert fix["artifactChanges"][0]["replacements"] == [
        {"deletedRegion": {"startLine": 3, "endLine": 3}, "insertedContent": {"text": FIXED}}
    ]
    assert project.okstra("validate-run").code == 0


def test_ruffs_own_fix_becomes_a_suggestion(project, panel):
    panel.commit()
    project.write("cart.py", 'def is_free(kind):\n    return "é" and kind is "gift"\n')

    [found] = report_of(project.okstra("review", "--workers", "ruff", "--json"))["findings"]

    assert found["suggestion"]["replacement"] == ['    return "é" and kind == "gift"']
