"""The lint rules H001 to H010, which check a well-formed handoff without its manifest."""

from collections.abc import Iterator

from okstra.contracts.handoff import Diagnostic, ValidDocument
from okstra.handoff.secrets import looks_secret
from okstra.handoff.values import is_rfc_3339, is_under, normalised, trimmed
from okstra.util.loose_json import KeyPath

INVALID_PATH = 'expected a path inside the project: relative, with no "..", and not just "."'

_PLACEHOLDERS = frozenset({"?", "n/a", "none", "tbd", "todo", "unknown", "unspecified"})
_HASH_DIGITS = {"sha256": 64, "sha512": 128}
_EXIT_CODES = {"pass": "0", "fail": "an integer other than 0", "not_run": "null"}
_LONGEST_SHOWN_KEY = 128
"""A key is repeated in the pointer of everything below it, so a huge one is not shown."""

Paths = dict[KeyPath, str | None]
"""Normalised paths by their place in the document. An invalid path is None."""


def content_faults(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for rule in (_paths, _scope, _state, _exit_codes, _hashes, _time, _secrets, _blanks):
        yield from rule(handoff)


def scope_paths(handoff: ValidDocument, key: str = "paths") -> Paths:
    paths = handoff.get("scope", {}).get(key, [])
    return {("scope", key, index): normalised(path) for index, path in enumerate(paths)}


def source_paths(handoff: ValidDocument) -> Paths:
    sources = enumerate(handoff.get("sources", []))
    return {("sources", index, "path"): normalised(source["path"]) for index, source in sources}


def _paths(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for paths in (scope_paths(handoff), scope_paths(handoff, "excludes"), source_paths(handoff)):
        seen = set()
        for at, path in paths.items():
            if path is None:
                yield Diagnostic("H001", at, INVALID_PATH)
            elif path in seen:
                yield Diagnostic("H001", at, "repeats an earlier path of its list")
            seen.add(path)


def _scope(handoff: ValidDocument) -> Iterator[Diagnostic]:
    if not (scope := scope_paths(handoff)):
        return
    included, excluded = set(scope.values()), set(scope_paths(handoff, "excludes").values())
    for at, path in scope.items():
        if path and is_under(path, excluded):
            yield Diagnostic("H002", at, "this scope path is under an exclude")
    for at, path in source_paths(handoff).items():
        if path and not is_under(path, included):
            yield Diagnostic("H003", at, "this source is under no scope path")
        elif path and is_under(path, excluded):
            yield Diagnostic("H003", at, "this source is under an exclude")


def _state(handoff: ValidDocument) -> Iterator[Diagnostic]:
    state, statuses = handoff["state"], {check["status"] for check in handoff["verification"]}
    is_finished = state["done"] and not state["blocked"] and statuses == {"pass"}
    if not state["next"] and not is_finished:
        message = "name a next step, unless work is done, nothing blocks and every check passed"
        yield Diagnostic("H004", ("state", "next"), message)
    for index, blocker in enumerate(state["blocked"]):
        if trimmed(blocker["needed"]).lower() in _PLACEHOLDERS:
            at = ("state", "blocked", index, "needed")
            yield Diagnostic("H005", at, "a placeholder; say what would lift the block")


def _exit_codes(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for index, check in enumerate(handoff["verification"]):
        code, status = check.get("exit_code"), check["status"]
        implied = "not_run" if code is None else "fail" if code else "pass"
        if "exit_code" not in check or status != implied:
            yield Diagnostic(
                "H006",
                ("verification", index, "exit_code"),
                f'expected {_EXIT_CODES[status]} for the status "{status}"',
                "error" if handoff["profile"] == "full" else "warning",
            )


def _hashes(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for index, source in enumerate(handoff.get("sources", [])):
        algorithm, _, digits = source.get("hash", "").partition(":")
        if algorithm and len(digits) != _HASH_DIGITS[algorithm]:
            message = f"expected {_HASH_DIGITS[algorithm]} digits for {algorithm}"
            yield Diagnostic("H007", ("sources", index, "hash"), message)


def _time(handoff: ValidDocument) -> Iterator[Diagnostic]:
    if not is_rfc_3339(handoff["created_at"]):
        message = 'expected "T" before the time, and "Z", +HH:MM or -HH:MM after it'
        yield Diagnostic("H008", ("created_at",), message)


def _secrets(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for at, text in _strings(handoff, ()):
        if looks_secret(text):
            yield Diagnostic("H009", at, "looks like a secret; remove it if it is one", "warning")


def _blanks(handoff: ValidDocument) -> Iterator[Diagnostic]:
    for key in ("task", "state", "risks", "verification"):
        for at, text in _strings(handoff[key], (key,)):
            if not trimmed(text):
                yield Diagnostic("H010", at, "holds only white space")


def _strings(value: object, at: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield every string with its place.

    A key that must not be shown is yielded as a string too, and its place is its position:
    `@N/key`.
    """
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, (*at, index))
    elif isinstance(value, dict):
        for index, (key, child) in enumerate(value.items()):
            if len(key) > _LONGEST_SHOWN_KEY or looks_secret(key):
                yield from _strings({"key": key, "value": child}, (*at, f"@{index}"))
            else:
                yield from _strings(child, (*at, key))
