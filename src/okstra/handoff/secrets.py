"""Guessing whether a text holds a secret. A long mixed-case path can be mistaken for one."""

import math
import re
from collections import Counter

from okstra.handoff.values import WHITE_SPACE

_LEAST_ENTROPY_BITS = 3.5

_KEYS = {
    "aws": r"(?<![A-Z\d])AKIA[A-Z\d]{16}(?![A-Z\d])",
    "github": r"(?<![^\W_])(?:gh[oprsu]_[^\W_]{36,}+|github_pat_\w{22,}+)\b",
    "slack": r"(?<![^\W_])xox[abprs]-(?:[^\W_]|-){10}",
    "google": r"(?<![\w-])AIza[\w-]{35}",
    "sk": r"(?<![\w-])sk-[\w-]{20}",
    "jwt": rf"(?<![^{WHITE_SPACE}])(?:eyJ[\w-]{{8,}}+\.){{2}}[\w-]{{16,}}+(?![^{WHITE_SPACE}])",
    "pem": r"-{5}BEGIN (?:[A-Z\d ]+ )?PRIVATE KEY-{5}",
}
_KEY = re.compile("|".join(_KEYS.values()), re.ASCII)
_RUN = re.compile(r"[\w+/=-]{16,256}", re.ASCII)
_HEX = re.compile(r"[\da-f]+", re.IGNORECASE)
_DIGEST_LENGTHS = (32, 40, 64, 96, 128)
_UUID = re.compile(r"[\da-f]{8}-[\da-f]{4}-[1-8][\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}", re.I)


def looks_secret(text: str) -> bool:
    return _KEY.search(text) is not None or any(map(_looks_random, _RUN.findall(text)))


def _looks_random(run: str) -> bool:
    if _UUID.fullmatch(run) or (len(run) in _DIGEST_LENGTHS and _HEX.fullmatch(run)):
        return False
    lower, *others = (bool(re.search(f"[{kind}]", run)) for kind in ("a-z", "A-Z", "0-9", "_+/="))
    return lower and sum(others) >= 2 and _entropy(run) >= _LEAST_ENTROPY_BITS


def _entropy(text: str) -> float:
    shares = (count / len(text) for count in Counter(text).values())
    return -sum(share * math.log2(share) for share in shares)
