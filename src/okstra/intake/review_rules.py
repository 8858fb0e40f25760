"""The review rules that a config names, read once so that a resumed run keeps the same."""

from collections.abc import Sequence
from pathlib import Path

from okstra.contracts.inquiry import ReviewRule
from okstra.errors import BadInput
from okstra.rules.text import quoted
from okstra.store import documents

MAX_CHARACTERS = 200_000


def read_review_rules(root: Path, paths: Sequence[str]) -> list[ReviewRule]:
    """Only the project's own files, or a cloned config could send any file to a model."""
    rules = []
    for name in paths:
        if not (path := (root / name).resolve()).is_relative_to(root):
            raise BadInput(f"reviewRules: {quoted(name, 300)} is outside the project")
        try:
            text = documents.read_file(path, regular_only=True)
        except BadInput as error:
            raise BadInput(f"reviewRules: {error}") from None
        rules.append(ReviewRule(path=name, text=text.replace("\r\n", "\n").strip()))
    if sum(len(rule.text) for rule in rules) > MAX_CHARACTERS:
        raise BadInput(f"reviewRules: longer than the limit of {MAX_CHARACTERS:,} characters")
    return rules
