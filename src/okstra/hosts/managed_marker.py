"""Marking text as written by okstra, with its version and a digest that reveals any edit."""

import re
from typing import NamedTuple

from okstra.util.text import digest_of
from okstra.util.version import VERSION


class ManagedMarker(NamedTuple):
    """The syntax of the comment that ends a marked text: how it opens, and how it closes."""

    opening: str
    closing: str

    def apply(self, text: str) -> str:
        return f"{text}{self.opening}okstra {VERSION} {_digest(text)}{self.closing}"

    def is_intact(self, text: str) -> bool:
        """Whether some version of okstra wrote the text, and nobody has changed it since."""
        pattern = rf"(?s)(.*){re.escape(self.opening)}okstra \S+ (\w+){re.escape(self.closing)}"
        match = re.fullmatch(pattern, text.replace("\r\n", "\n"))  # git may convert line ends.
        return match is not None and match[2] == _digest(match[1])


def _digest(text: str) -> str:
    return digest_of(text.encode(errors="replace").decode())[:8]


MARKDOWN = ManagedMarker("\n<!-- ", " -->\n")
SHELL = ManagedMarker(" # ", "")
