"""Finding secrets in the text of the debug log, and replacing them with `[redacted]`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from okstra.util.text import SHORTEST_SECRET, one_line

_REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|WEBHOOK|CONNECTION_STRING"
    r"|KEYS?(?![A-Z])|_(?:AUTH|DSN|HEADERS|JWT|PASS|PAT|PWD)(?![A-Z])",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(r"GIT_CONFIG_KEY_\d+|SSH_AUTH_SOCK")
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:@]*:\S{1,256}|[^\s/]+)(?=@)")
_CREDENTIALS = (
    _URL_CREDENTIALS,
    # The same, in a message that was shortened before its "@".
    re.compile(r"(?<=://)[^\s/]+(?=…)"),
    re.compile(r"(?i)(?:(?<=token=)|(?<=key=)|(?<=secret=)|(?<=password=)|(?<=sig=))[^\s&'\"]+"),
    re.compile(r"(?i)(?<=authorization:)[^\n'\"]+|(?<=bearer )[^\s'\"]+"),
)


def secrets_in_environment(env: Mapping[str, str]) -> Iterator[str]:
    """Yield the values of variables with names such as `GITHUB_TOKEN`, and passwords in URLs."""
    for name, value in env.items():
        if _SECRET_NAME.search(f"_{name}") and not _PUBLIC_NAME.fullmatch(name) and name != "PWD":
            yield value
        for credentials in _URL_CREDENTIALS.findall(value):
            yield credentials.rpartition(":")[2]


class Redactor:
    """A growing set of secrets, and the hiding of them and of credentials in URLs and headers.

    `text.redact` searches once for each secret, which suits one job. A log must hide the `env` of
    thousands of jobs in every line, so this class looks secrets up by their first characters.
    Threads may share it: `add` only adds keys, and replaces a value as a whole.
    """

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._lengths_by_start: dict[str, frozenset[int]] = {}

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            if secret in self._secrets:
                continue
            for form in _spellings(secret):
                if len(form) >= SHORTEST_SECRET:
                    start = form[:SHORTEST_SECRET]
                    lengths = self._lengths_by_start.get(start, frozenset())
                    self._lengths_by_start[start] = lengths | {len(form)}
                    self._secrets.add(form)

    def redact(self, text: str) -> str:
        spans = [match.span() for pattern in _CREDENTIALS for match in pattern.finditer(text)]
        parts, shown_to = [], 0
        for start, end in sorted([*spans, *self._spans_of_secrets(text)]):
            if start >= shown_to:  # Secrets that overlap are hidden as one.
                parts += [text[shown_to:start], _REDACTED]
            shown_to = max(shown_to, end)
        return "".join([*parts, text[shown_to:]])

    def _spans_of_secrets(self, text: str) -> Iterator[tuple[int, int]]:
        for start in range(len(text) - SHORTEST_SECRET + 1):
            if not (lengths := self._lengths_by_start.get(text[start : start + SHORTEST_SECRET])):
                continue
            for length in lengths:
                if text[start : start + length] in self._secrets:
                    yield start, start + length
            # A message may have been shortened in the middle of a secret before it came here.
            cut = text.find("…", start + SHORTEST_SECRET, start + max(lengths))
            if cut > 0 and any(s.startswith(text[start:cut]) for s in self._secrets.copy()):
                yield start, cut


def _spellings(secret: str) -> set[str]:
    """Return the forms that a secret may take in a message: plain, quoted, or split into lines."""
    quotings = (json.dumps(secret)[1:-1], repr(secret)[1:-1], one_line(secret, len(secret) * 8))
    return {secret, *quotings, *secret.splitlines()}
