import json

import pytest

from okstra.handoff.lint import lint_handoff, manifest_faults
from okstra.handoff.manifests import LintContext
from okstra.handoff.secrets import looks_secret
from tests.support import FIXTURES

GONE = object()
RANDOM = "aB3dE5gH7jK9mN1pQ2"


def edited(name, edits):
    """The valid sample, with the value at each pointer replaced."""
    document = json.loads((FIXTURES / f"handoff-cases/01-valid-full/{name}.json").read_text())
    for pointer, value in edits.items():
        *parents, last = (int(part) if part.isdigit() else part for part in pointer.split("/"))
        node = document
        for part in parents:
            node = node[part]
        if value is GONE:
            del node[last]
        else:
            node[last] = value
    return document


def shown(diagnostics):
    return [f"{found.code} {found.pointer}".strip() for found in diagnostics]


def check(command="pytest -q", status="pass", exit_code=0):
    return {"check": command, "status": status, "exit_code": exit_code, "summary": "Ran"}


def sources(*paths):
    return [{"path": path, "rev": "main"} for path in paths]


@pytest.mark.parametrize(
    ("pointer", "value", "code"),
    [
        ("version", 1, "schema_const"),
        ("version", GONE, "schema_required"),
        ("profile", ["full"], "schema_enum"),
        ("id", "a" * 128, None),
        ("id", "a" * 129, "schema_pattern"),
        ("id", "a\n", "schema_pattern"),
        ("id", "", "schema_pattern"),
        ("id", 7, "schema_type"),
        ("ext", [], "schema_type"),
        ("ext", {"any": [" ", None]}, None),
        ("task/title", "😀" * 160, None),
        ("task/title", "x" * 161, "schema_maxLength"),
        ("task/title", "", "schema_minLength"),
        ("task/title", "\ufeff\u3000", "H010"),
        ("task/title", "\x1c", None),
        ("risks/0/mitigation", "\t", "H010"),
        ("sources/0/rev", " ", None),
        ("scope", None, "schema_type"),
        ("scope/paths", [], "schema_minItems"),
        ("scope/excludes", [], None),
        ("scope/excludes", ["a", "a", "a"], "schema_uniqueItems"),
        ("sources", [], "schema_minItems"),
        ("sources/0/hash", "md5:00", "schema_pattern"),
        ("sources/0/hash", "sha512:" + "aB0" * 42 + "cD", None),
        ("sources/0/hash", "sha512:" + "a" * 64, "H007"),
        ("sources/0/path", "src\\.\\pay.py/", None),
        ("sources/0/path", "src/pay.pyc", "H003"),
        ("sources/0/path", "SRC/pay.py", "H003"),
        *(("sources/0/path", path, "H001") for path in ("/a", "\\a", "c:a", "a/../a", "./")),
        ("verification/0/check", "x" * 1000, None),
        ("verification/0/exit_code", 0.0, None),
        ("verification/0/exit_code", 0.5, "schema_type"),
        ("verification/0/exit_code", False, "schema_type"),
        ("verification/0/exit_code", None, "H006"),
        ("created_at", "2024-02-29t10:15:00.123456789z", None),
        ("created_at", "0000-01-01T00:00:00-23:59", None),
        ("created_at", "2017-01-01T08:59:60+09:00", None),
        ("created_at", "2026-03-04T10:15:00+09", "H008"),
        ("created_at", "2026-03-04T10:15:00+0900", "H008"),
        ("created_at", "2026-03-04T10:15:60Z", "schema_format"),
        ("created_at", "2026-02-29T10:15:00Z", "schema_format"),
        ("created_at", "2026-13-01T10:15:00Z", "schema_format"),
        ("created_at", "2026-03-04T24:00:00Z", "schema_format"),
        ("created_at", "2026-03-04T10:15:00+24:00", "schema_format"),
        ("created_at", "2026-03-04T10:15:00", "schema_format"),
    ],
)
def test_one_value(pointer, value, code):
    found = lint_handoff(edited("handoff", {pointer: value}))

    assert shown(found) == ([f"{code} /{pointer}"] if code else [])


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"scope": GONE}, ["schema_if", "schema_required /scope"]),
        ({"scope": GONE, "profile": "minimal", "sources": sources("anywhere")}, []),
        (
            {"zebra": 1, "id": "", "Ant": 1, "task/x": 1, "task/title": " "},
            [
                "schema_additionalProperties /@unknown",
                "schema_pattern /id",
                "schema_additionalProperties /task/@unknown",
                "schema_additionalProperties /@unknown",
            ],
        ),
        (
            {"state/done": ["a", "b", "", *"defghij", 1]},
            ["schema_type /state/done/10", "schema_minLength /state/done/2"],
        ),
        (
            {"state/done": ["a", "b", " ", *"defghij", " "]},
            ["H010 /state/done/2", "H010 /state/done/10"],
        ),
        (
            {"scope": {"paths": ["src", "./src"], "excludes": ["src/", "..", "."]}},
            [
                "H001 /scope/excludes/1",
                "H001 /scope/excludes/2",
                "H002 /scope/paths/0",
                "H001 /scope/paths/1",
                "H002 /scope/paths/1",
                "H003 /sources/0/path",
            ],
        ),
        ({"scope/paths": ["."]}, ["H001 /scope/paths/0", "H003 /sources/0/path"]),
        ({"sources": sources("src/pay.py", "src/pay.py")}, ["H001 /sources/1/path"]),
        ({"state/done": []}, ["H004 /state/next"]),
        ({"verification": []}, ["H004 /state/next"]),
        ({"verification": [check(), check("b", "fail", -9)]}, ["H004 /state/next"]),
        (
            {"state/next": ["Go on"], "state/blocked": [{"reason": "?", "needed": "N/a\n"}]},
            ["H005 /state/blocked/0/needed"],
        ),
        (
            {
                "state/next": ["Go on"],
                "verification": [check(status="not_run"), check("b", "fail")],
            },
            ["H006 /verification/0/exit_code", "H006 /verification/1/exit_code"],
        ),
        (
            {"ext": {"a/b~": RANDOM, RANDOM: [RANDOM], "@1": [RANDOM], "k" * 200: RANDOM}},
            [
                "H009 /ext/@1/0",
                "H009 /ext/@1/key",
                "H009 /ext/@1/value/0",
                "H009 /ext/@3/value",
                "H009 /ext/a~1b~0",
            ],
        ),
    ],
)
def test_values_together_and_their_order(edits, expected):
    assert shown(lint_handoff(edited("handoff", edits))) == expected


def test_each_keyword_has_a_message_of_ours_that_quotes_no_input():
    edits = {"version": RANDOM, "id": f"{RANDOM}\n", "created_at": RANDOM, "sources": GONE}
    edits |= {"task": {"title": RANDOM * 9, RANDOM: 1}, "scope/paths": [RANDOM, "", RANDOM, {}, {}]}
    edits |= {"verification": [check(status=RANDOM, exit_code=RANDOM)]}

    assert [found.message for found in lint_handoff(edited("handoff", edits))] == [
        'the profile "full" needs both "scope" and "sources"',
        "expected a real date and time, with a zone",
        'expected an ASCII letter or digit, then up to 127 of those or ".", "_" and "-"',
        "an item is given twice",
        "must not be empty",
        "expected a string",
        "expected a string",
        'missing, and required by the profile "full"',
        "unknown key; the keys here are title, objective",
        "missing, and required",
        "longer than 160 characters",
        "expected an integer or null",
        'expected "pass" or "fail" or "not_run"',
        'expected "0.1.0"',
    ]


def test_only_strings_count_as_repeats():
    found = lint_handoff(edited("handoff", {"scope/paths": [{}, {}]}))

    assert shown(found) == ["schema_type /scope/paths/0", "schema_type /scope/paths/1"]


@pytest.mark.parametrize("value", [None, [], "full", 1.0])
def test_a_file_that_is_no_object_has_one_fault(value):
    assert shown(lint_handoff(value)) == shown(manifest_faults(value)) == ["schema_type"]


@pytest.mark.parametrize(
    ("handoff", "manifest", "changed", "expected"),
    [
        ({}, {}, [], []),
        ({}, {}, None, ["M007_CHANGED_PATHS_MISSING /changedPaths"]),
        ({}, {}, ["src/pay.py", "README.md"], ["M005_CHANGED_PATH_NOT_WRITABLE /changedPaths/1"]),
        ({}, {"read": ["src\\pay.py", "./tests/test_pay.py"], "write": []}, [], []),
        ({}, {"read": ["/etc/hosts", "C:\\x", "//host/share", "/"]}, [], []),
        *(
            ({}, {"read": [path]}, [], ["H001_PATH_RELATIVE /manifest/read/0"])
            for path in (".", "/a/../b", "C:x", "//host")
        ),
        (
            {},
            {"write": ["/src/pay.py", "tests/test_pay.py"]},
            [],
            ["M002_SCOPE_NOT_ALLOWED /scope/paths/0", "M003_SOURCE_NOT_DECLARED /sources/0/path"],
        ),
        (
            {"scope/paths": ["src/pay.py", "a", "./a", ".."]},
            {},
            [],
            [
                "H001 /scope/paths/2",
                "H001 /scope/paths/3",
                "M002_SCOPE_NOT_ALLOWED /scope/paths/1",
                "M002_SCOPE_NOT_ALLOWED /scope/paths/3",
            ],
        ),
        (
            {"verification": [check(), check("make"), check("make")]},
            {},
            [],
            ["M004_VERIFICATION_NOT_DECLARED /verification/1/check"],
        ),
        (
            {},
            {"validation": ["pytest -q", "a", "b"]},
            [],
            ["H011_VALIDATION_MISSING /verification"],
        ),
        ({"profile": "minimal"}, {"validation": ["pytest -q", "a"]}, [], []),
        ({"id": ""}, {}, None, ["schema_pattern /id"]),
    ],
)
def test_against_a_manifest(handoff, manifest, changed, expected):
    context = LintContext(edited("manifest", manifest), changed)

    assert shown(lint_handoff(edited("handoff", handoff), context)) == expected


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        # Each key is too regular to be caught by its entropy.
        ("id=AKIA" + "A" * 16, True),
        ("AKIA" + "A" * 17, False),
        ("ghp_" + "a" * 36, True),
        ("ghp_" + "a" * 35, False),
        ("github_pat_" + "a" * 22, True),
        ("xoxb-" + "1" * 10, True),
        ("AIza" + "a" * 35, True),
        ("key: sk-" + "a" * 20, True),
        ("task-" + "a" * 20, False),
        (f"Bearer eyJ{'a' * 8}.eyJ{'a' * 8}.{'a' * 16}", True),
        ("-" * 5 + "BEGIN EC PRIVATE KEY" + "-" * 5, True),
        ("-" * 5 + "BEGIN PUBLIC KEY" + "-" * 5, False),
        (RANDOM[:16], True),
        (RANDOM[:15], False),
        (RANDOM * 20, True),
        (RANDOM.lower(), False),
        (RANDOM.upper() + "_", False),
        (RANDOM.lower() + "_", True),
        ("aB3" * 8, False),
        ("src/components/UserProfile.tsx", True),
        ("0123456789abcDEF" * 2, False),
        ("0123456789abcDEF" * 3, True),
        ("01234567-89ab-4cDE-8F01-23456789abCD", False),
    ],
)
def test_what_looks_secret(text, is_secret):
    assert looks_secret(text) == is_secret
