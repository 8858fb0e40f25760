"""Reads a translator's answer: a JSON object that has each passage under its number."""

from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json
from okstra.workflow.answers import is_placeholder, storable
from okstra.workflow.embedded_json import refuse_broken, whole_and_broken_objects


def read_translations(answer: str) -> dict[str, str]:
    """Return the translations by their numbers. Raises `InvalidAnswer` if there is none."""
    objects, broken = whole_and_broken_objects(answer)
    # A model may repeat the originals before it translates them, so the later text counts.
    texts = {number: text for found in objects for number, text in _numbered(found).items()}
    if not texts:
        refuse_broken(broken)
        raise InvalidAnswer("found no JSON object that has the translations under their numbers")
    return texts


def _numbered(found: Json) -> dict[str, str]:
    """Collect the numbered texts, also from inside a wrapper such as `{"translations": {...}}`."""
    wrapped = (value for value in found.values() if isinstance(value, dict))
    return {
        number: storable(text)
        for members in (found, *wrapped)
        for number, text in members.items()
        if number.isdecimal() and isinstance(text, str) and not is_placeholder(text)
    }
