import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts.findings import Analysis, Citation, ReportedFinding, Reproduction
from okstra.review.answers.analysis import read_analysis
from okstra.util.errors import InvalidAnswer
from okstra.workflow.embedded_json import json_objects

ANSWER = '{"summary": "One bug.", "findings": [{"id": "F-1", "summary": "Charged twice"}]}'
TEMPLATE = '{"summary": "<in brief>", "findings": [{"id": "F-1", "summary": "<the defect>"}]}'


def answer(*findings):
    return json.dumps({"findings": findings})


def read_finding(**fields):
    return read_analysis(answer({"summary": "s", **fields})).findings[0]


WRAPPINGS = {
    "bare": ANSWER,
    "bom-and-crlf": "\ufeff" + ANSWER.replace(", ", ",\r\n"),
    "fenced": f"Here it is:\n```json\n{ANSWER}\n```\nDone.",
    "braces-in-prose": f"In f() {{ x }} and {{}} or {{:\n{ANSWER} }} {{",
    "another-snippet": f'It sends {{"a": {{"findings": []}}}}. {ANSWER} {{"findings": 3}}',
    "an-unclosed-snippet": f'It fails on {{"a": 1 and so:\n{ANSWER}',
    "an-unclosed-string": f'It fails on {{"a and so:\n{ANSWER}',
    "a-sketch-of-the-format": f'You want {{"findings": [...]}}:\n{ANSWER}',
    "repeated": f"{ANSWER}\n```\n{json.dumps(json.loads(ANSWER), indent=2)}\n```",
    "after-the-template": f"{TEMPLATE}\n{ANSWER}",
    "after-a-dotted-template": f'{{"summary": "…", "findings": [{{"summary": "…"}}]}} {ANSWER}',
    "trailing-commas": ANSWER.replace("}]}", ",},],}"),
    "keys-that-are-not-the-model's": ANSWER.replace(
        "}]}", ', "rule": "r/1", "helpUrl": "u", "x": 1}], "unparsedFiles": ["a"], "setAside": 2}'
    ),
}


@pytest.mark.parametrize("text", WRAPPINGS.values(), ids=WRAPPINGS)
def test_the_answer_is_found(text):
    findings = [ReportedFinding(id="F-1", summary="Charged twice")]

    assert read_analysis(text) == Analysis(summary="One bug.", findings=findings)


@pytest.mark.parametrize("text", ['{"findings": []}', '{"summary": null, "findings": null}'])
def test_no_finding_is_an_answer(text):
    assert read_analysis(text) == Analysis()


@pytest.mark.parametrize(
    "text",
    [
        f'{TEMPLATE} {{"findings": []}}',
        '{"findings": [], "issues": [], "nonIssues": ["a"], "error": null, "severity": "none"}',
        '{"findings": [], "debugNotes": ["a"], "issuesRuledOut": ["b"], "errors": "None."}',
        '{"findings": [], "filesRead": [{"path": "a.py", "summary": "Sound"}]}',
        json.dumps({"summary": 'It logs {"severity": "high"}, rightly.', "findings": []}),
    ],
)
def test_a_clean_answer_may_say_more(text):
    assert read_analysis(text).findings == []


NONE = '{"findings": []}'
HIGH = '{"summary": "Charged twice", "severity": "high"}'
ONCE_ACCEPTED = {
    "null-after-a-failure": ('{"findings": null, "error": "No file opens"}', "No file opens"),
    "unresolved": ('{"findings": [], "unresolvedIssues": ["Charged twice"]}', "unresolvedIssues"),
    "another-key": ('{"findings": [], "issues": ["Charged twice"]}', 'under "issues"'),
    "another-case": (f'{{"findings": [], "Findings": [{HIGH}]}}', 'under "Findings"'),
    "a-second-list": (f'{ANSWER[:-1]}, "more": [{HIGH}]}}', 'under "more"'),
    "nested": (f'{{"findings": [], "review": {{"items": [{HIGH}]}}}}', "outside it"),
    "wrapped": (f'{{"review": {ANSWER}}} {NONE}', "outside it"),
    "loose": (f"{HIGH} {NONE}", "outside it"),
    "flat": (HIGH[:-1] + ', "findings": []}', "outside it"),
    "cut-before-its-summary": (f'{NONE} No: {{"findings": [{{"id": "F-1", "sev', "outside it"),
    "filled-in-brackets": (
        f'{NONE} {{"findings": [{{"summary": "<Charged twice>", "severity": "high"}}]}}',
        "outside it",
    ),
    "a-failure": ('{"findings": [], "error": "No file opens"}', "No file opens"),
    "only-a-draft": (f"<think>{NONE}</think>", "after the thinking"),
    "an-unknown-severity": (answer({"summary": "s", "severity": "spicy"}), '"spicy", expected'),
}


@pytest.mark.parametrize(("text", "fault"), ONCE_ACCEPTED.values(), ids=ONCE_ACCEPTED)
def test_an_answer_that_may_hide_a_finding_is_refused_unless_version_1_took_it(text, fault):
    with pytest.raises(InvalidAnswer, match=fault):
        read_analysis(text)

    assert {each.severity for each in read_analysis(text, strict=False).findings} <= {"medium"}


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"summary": "s" * 1000 + " and loses data"}, "and loses data"),
        ({"evidence": "e" * 10_001}, "okstra cut this here"),
        ({"citations": ["a.py"] * 73}, "the first 50 of 73 citations"),
        ({"description": "On a retry"}, "On a retry"),
        ({"evidence": {"steps": ["Pay", "Retry"]}}, "steps: Pay; Retry"),
    ],
)
def test_nothing_is_left_out_in_silence(fields, told):
    assert told in read_finding(**fields).evidence


@pytest.mark.parametrize("key", ["quote", "snippet"])
@pytest.mark.parametrize("quote", ["f()", '<input name="card">', "<code on that line>"])
def test_every_quote_is_kept_to_be_checked(key, quote):
    assert read_finding(citations=[{"path": "a", key: quote}]).citations[0].quote == quote


REFUSALS = {
    "empty": ("", "no JSON object"),
    "prose": ("All is {well}.", "no JSON object"),
    "a-lone-finding": ('{"summary": "s"}', 'has a "findings" list'),
    "findings-as-text": ('{"findings": "none"}', 'has a "findings" list'),
    "cut-off": (ANSWER[:-2], "cut off"),
    "cut-off-in-a-string": (ANSWER[:-8], "cut off"),
    "a-cut-off-correction": (f'{{"findings": []}} No, wait: {ANSWER[:-2]}', "cut off"),
    "unescaped-quotes": ('{"findings": [{"summary": "a "b" c"}]}', "not valid JSON near"),
    "a-missing-comma": ('{"findings": [{"summary": "a"} {"summary": "b"}]}', "not valid JSON"),
    "two-answers": (f'{ANSWER} {{"findings": []}}', "different JSON objects"),
    "two-lists": (ANSWER[:-1] + ', "findings": []}', '"findings" twice'),
    "template": (TEMPLATE, "template"),
    "half-a-template": (answer({"summary": "s"}, {"summary": "…"}), r"findings\[1\] is the place"),
    "no-summary": (answer({"title": "t"}), r'findings\[0\] has no "summary"'),
    "blank-summary": (answer({"summary": " \0"}), 'has no "summary"'),
    "not-an-object": (answer("s"), "is not an object"),
    "too-many": (answer(*[{"summary": "s"}] * 5001), "at most 5,000"),
    "a-flood": ('{"a": 1}' * 10_000 + ANSWER, "thousands of JSON objects"),
    "too-deep": ('{"findings": ' + "[" * 9999 + "]" * 9999 + "}", "nested too deeply"),
    "a-huge-number": ('{"findings": ' + "9" * 9999 + "}", "too long a number"),
}


@pytest.mark.parametrize(("text", "fault"), REFUSALS.values(), ids=REFUSALS)
def test_nothing_is_guessed(text, fault):
    with pytest.raises(InvalidAnswer, match=fault):
        read_analysis(text)


@pytest.mark.parametrize(
    ("key", "written", "read"),
    [
        ("id", 7, "7"),
        ("severity", " HIGH ", "high"),
        ("severity", "Minor", "low"),
        ("severity", None, "medium"),
        ("category", None, "bug"),
        ("summary", "a\n b\0\ud800", "a b"),
        ("summary", "<b> is put in <div>", "<b> is put in <div>"),
        pytest.param("summary", "s" * 2000, "s" * 1000, id="long-summary"),
        ("evidence", ["a", None, {"line": 4}], "a\nline: 4"),
        ("evidence", '```json\n{"findings": []}\n```', '```json\n{"findings": []}\n```'),
        ("citations", [None, {"line": 4}, "<path>"], []),
        ("citations", "a.py", [Citation(path="a.py")]),
        ("reproduction", {"command": "c", "expect": "e"}, Reproduction(command="c", expect="e")),
        ("reproduction", {"command": "c"}, None),
        ("reproduction", {"command": "<command>", "expect": "e"}, None),
        ("reproduction", {"command": "c" * 10_001, "expect": "e"}, None),
    ],
)
def test_fields(key, written, read):
    assert getattr(read_finding(**{key: written}), key) == read


def test_raw_newlines_and_stray_backslashes_are_text():
    text = '{"findings": [{"summary": "s", "evidence": "a\r\n\\d \\\\d \\u00e9 ,]"}]}'

    assert read_analysis(text).findings[0].evidence == "a\n\\d \\d é ,]"


@pytest.mark.parametrize(
    ("written", "line", "end_line"),
    [
        ("src/pay.py:41", 41, None),
        ("src/pay.py:41:7", 41, None),
        ("`src/pay.py:41-45`", 41, 45),
        ("src/pay.py#L41-L45", 41, 45),
        ("src/pay.py:41 (the retry)", 41, None),
        ({"file": "src/pay.py", "line": "41"}, 41, None),
        ({"path": "src/pay.py", "line": "41-45"}, 41, 45),
        ({"path": "src/pay.py", "lines": [41, 45]}, 41, 45),
        ({"path": "src/pay.py", "line": 41.0, "endLine": 45}, 41, 45),
        ({"path": "src/pay.py", "line": "45-41"}, 45, None),
        ({"path": "src/pay.py", "line": -1, "quote": None}, None, None),
        ({"path": "src/pay.py", "line": True}, None, None),
        ({"path": "src/pay.py", "line": 10**30}, None, None),
    ],
)
def test_citations(written, line, end_line):
    expected = Citation(path="src/pay.py", line=line, end_line=end_line)

    assert read_finding(citations=[written]).citations == [expected]


def test_a_place_on_the_finding_is_a_citation():
    expected = Citation(path="a.py", line=4, quote="f()")

    assert read_finding(file="a.py", line=4, quote="f()").citations == [expected]


def test_missing_and_repeated_ids_get_unused_ones():
    text = answer(*({"id": name, "summary": "s"} for name in (None, "F-1", "F-1", "F-3", "")))

    ids = [finding.id for finding in read_analysis(text).findings]

    assert ids == ["F-2", "F-1", "F-4", "F-3", "F-5"]


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ('{"a": {"b": "}"}} and {"c": 1}', [{"a": {"b": "}"}}, {"c": 1}]),
        ('{"a": [{"b": 1}, {"c": 2}', []),
        ('{"a": oops, "b": [{"c": 1}, {"d": 2}]} then {"e": 3}', [{"e": 3}]),
    ],
)
def test_only_top_level_objects_are_found(text, objects):
    assert json_objects(text) == objects


@given(st.integers(0, len(ANSWER) - 1))
def test_no_beginning_of_an_answer_is_an_answer(length):
    with pytest.raises(InvalidAnswer):
        read_analysis(ANSWER[:length])


KEYS = st.sampled_from(["id", "evidence", "citations", "path", "line", "quote", "reproduction"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_infinity=False)
    | st.text("a:1\0\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES))
def test_any_optional_value_reads_as_something_storable(fields):
    assert "\\u0000" not in read_finding(**fields).model_dump_json()
