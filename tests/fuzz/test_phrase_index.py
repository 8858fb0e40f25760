"""The index answers as a search of the whole text would."""

import re

from hypothesis import given
from hypothesis import strategies as st

from okstra.util.phrase_index import PhraseIndex
from tests.fuzz.properties import fuzzing

BEFORE, AFTER = r"(?<!\w)", r"(?!\w)"


@fuzzing
@given(st.text("a1é_-# ", max_size=10))
def test_each_part_of_a_text(text):
    index = PhraseIndex(text, before=BEFORE, after=AFTER)
    parts = {text[start:end] for end in range(len(text) + 1) for start in range(end)}

    for phrase in parts | {part[::-1] for part in parts}:
        assert (phrase in index) == bool(re.search(BEFORE + re.escape(phrase) + AFTER, text))
