"""Size limits for JSON and TOML, checked before a parse that could take minutes or gigabytes."""

import re

from okstra.util.errors import BadInput

MAX_DEPTH = 64
MAX_JSON_VALUES = 3_000_000
MAX_TOML_VALUES = 1_000_000
"""This is lower than for JSON, since tomllib needs nearly a kilobyte for each table."""
MAX_YAML_VALUES = 1_000_000
"""An alias counts as all that it stands for."""
MAX_SARIF_BYTES = 64 * 2**20

# The closing quote is optional. Otherwise each quote in an unclosed string would start another
# search to the end of the text.
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"*+'
    r"|'''(?:[^']++|'(?!''))*+'*+"
    rf"|{_JSON_STRING.pattern}|'[^']*+'?|#[^\n]*+",
    re.DOTALL,
)
# tomllib takes quadratic time over a key with many dots.
_DEEP_KEY = re.compile(rf"\.(?:[\w \t-]++\.){{{MAX_DEPTH}}}")
# tomllib accepts such a number, but Python then refuses to print it.
_LONG_NUMBER = re.compile(r"0[box]\w{1000}")


def check_json(text: str, name: str) -> None:
    if len(text) > MAX_JSON_VALUES:
        _check_count(_skeleton(text, _JSON_STRING, MAX_JSON_VALUES), ",[{", MAX_JSON_VALUES, name)


def check_analyser_output(output: bytes | bytearray) -> None:
    if len(output) > MAX_SARIF_BYTES:
        raise BadInput(f"its output is larger than the limit of {MAX_SARIF_BYTES // 2**20} MiB")
    check_json(output.decode(errors="replace"), "its output")


def check_toml(text: str, name: str) -> None:
    skeleton = _skeleton(text, _TOML_STRING_OR_COMMENT, MAX_TOML_VALUES)
    _check_count(skeleton, "=.,[", MAX_TOML_VALUES, name)
    if _DEEP_KEY.search(skeleton):
        raise too_deep(name)
    if _LONG_NUMBER.search(skeleton):
        raise too_many_digits(name)


def _skeleton(text: str, strings: re.Pattern[str], max_values: int) -> str:
    """Replace each string with one letter, so that punctuation inside strings is not counted.

    A value has at most two strings, its key and itself, which bounds the work.
    """
    return strings.sub("s", text, count=2 * max_values + 1)


def _check_count(skeleton: str, signs: str, limit: int, name: str) -> None:
    """Count the values by their punctuation. An empty list or object holds none."""
    if sum(map(skeleton.count, signs)) - skeleton.count("[]") - skeleton.count("{}") > limit:
        raise BadInput(f"{name} has more values than the limit of {limit:,}")


def too_deep(name: str) -> BadInput:
    return BadInput(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")


def too_many_digits(name: str) -> BadInput:
    return BadInput(f"{name}: a number has too many digits")
