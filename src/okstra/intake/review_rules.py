"""The review rules that a config names. They are read once, so that a resumed run keeps them."""

from collections.abc import Sequence
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.workflow_spec import ReviewRule
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.text import normalized, quoted

MAX_CHARACTERS = 200_000


def read_review_rules(root: Path, names: Sequence[str]) -> list[ReviewRule]:
    rules, characters = [], 0
    for name in names:
        try:
            text = documents.read_file(_own_file(root, name), regular_only=True)
        except BadInput as error:
            raise BadInput(f"reviewRules: {error}") from None
        rules.append(ReviewRule(path=name, text=normalized(text)))
        characters += len(rules[-1].text)
        if characters > MAX_CHARACTERS:
            raise BadInput(f"reviewRules: longer than the limit of {MAX_CHARACTERS:,} characters")
    return rules


def _own_file(root: Path, name: str) -> Path:
    """Resolve a path within the project, or a cloned config could send any file to a model."""
    path = real_path(root / name)
    if not path.is_relative_to(root):
        raise BadInput(f"{quoted(name, 300)} is outside the project")
    if ".git" in map(str.casefold, path.relative_to(root).parts):
        raise BadInput(f"{quoted(name, 300)} lies in .git, which may hold credentials")
    return path
