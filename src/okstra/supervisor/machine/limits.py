"""The `limits` of a config file, which are read again whenever the file changes."""

from collections.abc import Callable
from pathlib import Path

from okstra.intake.config import read_config
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import one_line


class ConfiguredLimits:
    """The limits that one config file sets now."""

    def __init__(self, path: Path, warn: Callable[[str], None], *, if_unknown: int | None) -> None:
        """`if_unknown` is every provider's limit for as long as the file has never been valid."""
        self._path, self._warn, self._if_unknown = path, warn, if_unknown
        self._seen: object = ()
        self._limits: dict[str, int] | None = None

    def of(self, provider: str) -> int | None:
        if (fingerprint := files.fingerprint(self._path)) != self._seen:
            self._seen = fingerprint
            self._read()
        return self._if_unknown if self._limits is None else self._limits.get(provider)

    def _read(self) -> None:
        try:
            self._limits = read_config(self._path).limits
        except (BadInput, OSError) as error:
            meanwhile = "the limits that it had before still hold"
            if self._limits is None:
                meanwhile = "its limits do not hold"
                if self._if_unknown:
                    meanwhile = f"each provider runs {self._if_unknown} job at a time"
            self._warn(f"{one_line(str(error), 600)}; until that is corrected, {meanwhile}")
