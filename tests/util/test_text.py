import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from okstra.util.text import printable, redact


@given(st.text(alphabet=st.sampled_from("\x1b[]\x07\x9b\r\n\t0;2m\\aé\u202e\x00")))
def test_no_control_character_reaches_a_terminal(text):
    controls = {char for char in printable(text) if unicodedata.category(char) in ("Cc", "Cf")}

    assert controls <= {"\n", "\t"}


def test_colours_are_dropped_and_words_are_kept():
    assert printable("\x1b[31mré\x1b[0m\x1b]0;title\x07d\r\n\x08") == "réd\n\\x08"


def test_a_secret_is_hidden_whole_by_line_and_inside_json():
    secrets = ['pa"ssword', "line-one\nline-two", "1"]

    assert (
        redact('pa"ssword pa\\"ssword line-two 1', secrets) == "[redacted] [redacted] [redacted] 1"
    )
