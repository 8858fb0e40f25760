"""Splits a finding's summary into words, names and stems that can be compared with another's."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

LONGEST_SUMMARY = 1_000
STEM_LETTERS = 6
NAME_WEIGHT = 0.6
"""The weight of each part of an identifier. A long name is one fact, however many words it has."""

_TOKEN = re.compile(r"`[^`]{1,80}`|\w++(?:[./]\w++|-\w++(?=[\w-]*+[./]\w))*+\(?", re.ASCII)
_NAME = re.compile(r"\w++(?:[./-]\w++)*+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\x7f]++")
_LOOKS_LIKE_CODE = re.compile(r"[_`(\d]|[a-z][A-Z]|\w\w\.\w")
_FILE = re.compile(
    r"(?![A-Z][a-z]+\.js$)[\w./-]+\."  # Not Node.js.
    r"(?:pyi?|[cm]?[jt]sx?|java|kt|scala|go|rs|rb|erb|php|cs|swift|c|cc|cpp|h|hpp|sh|sql|vue"
    r"|html|s?css|json|ya?ml|toml|xml|ini|cfg|md|tf)"
)
_AFTER_IN = re.compile(r"\bin (?:the )?(\w++)")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ions?|ing|ed|es|ly|(?<!s)s|e)$")

_FILLER = """
    a about after all allow allows also an and any are as at be because been before being both
    bug but by can cause causes causing code consider could defect do does doesn don due e each eg
    even for from function g has have here how however i if in instead into is isn issue it its
    just lead leading leads like likely line lines make makes may means method might more must
    no not now of on one only or other possible possibly potential potentially problem rather s
    same should since so some still such t than that the their them then there these they this
    those through to use used uses using via was we when where whether which while who will with
    without would you
"""
_STOP_WORDS = frozenset(_FILLER.split())


@dataclass(frozen=True, slots=True)
class Wording:
    """The words of one summary, sorted into the sets that the similarity rules compare."""

    tokens: frozenset[str]
    """Whole words and names, in lower case."""
    names: frozenset[str]
    """The tokens that pick something out: identifiers, numbers and files."""
    identifiers: tuple[frozenset[str], ...]
    """The terms of each name that is not a mere number."""
    files: frozenset[str]
    settings: frozenset[str]
    """The words after "in", which are often names that do not look it: "in login"."""
    terms: frozenset[str]
    """The stems of all words, with each identifier split into the stems of its parts."""
    plain_terms: frozenset[str]
    """The terms of the prose around the names: what is said, not what it is said about."""


def read_wording(summary: str) -> Wording:
    summary = summary[:LONGEST_SUMMARY]
    plain = [pair for word in _OTHER_SCRIPT.findall(summary) for pair in _letter_pairs(word)]
    tokens, names, files, in_names = set(plain), set[str](), set[str](), list[frozenset[str]]()
    for token in _TOKEN.findall(summary):
        words = _NAME.findall(token)
        tokens.update(map(str.lower, words))
        named_files = [word for word in words if _FILE.fullmatch(word) and token[-1] != "("]
        files.update(named_files)
        if named_files or _LOOKS_LIKE_CODE.search(token):
            names.update(map(str.lower, words))
            in_names.append(frozenset(terms_of(token)))
        else:
            plain += terms_of(token)
    return Wording(
        tokens=frozenset(tokens),
        names=frozenset(names),
        identifiers=tuple(terms for terms in in_names if not all(map(str.isdigit, terms))),
        files=frozenset(files),
        settings=frozenset(_AFTER_IN.findall(summary.lower())),
        terms=frozenset(plain).union(*in_names),
        plain_terms=frozenset(plain),
    )


def terms_of(text: str) -> list[str]:
    parts = map(str.lower, _PART.findall(text))
    return [_stem(part, STEM_LETTERS) for part in parts if part not in _STOP_WORDS]


@lru_cache(maxsize=4096)
def _stem(word: str, letters: int) -> str:
    return _ENDING.sub("", word)[:letters] if word.isalpha() else word


def _letter_pairs(word: str) -> list[str]:
    """Split a word into pairs of letters. Korean adds particles, so whole words seldom match."""
    return [word[index : index + 2].casefold() for index in range(max(1, len(word) - 1))]


def weigh(wordings: Sequence[Wording]) -> list[dict[str, float]]:
    """Return a unit vector for each wording, in which the terms that few others use count most."""
    users = Counter(term for wording in wordings for term in wording.terms)
    # Smoothed, since among two or three findings a shared word is common by definition.
    rarity = {term: math.log1p((len(wordings) + 1) / (n + 1)) for term, n in users.items()}
    vectors = []
    for wording in wordings:
        weights = {
            term: rarity[term] * (1 if term in wording.plain_terms else NAME_WEIGHT)
            for term in sorted(wording.terms)
        }
        length = math.hypot(*weights.values())
        vectors.append({term: weight / length for term, weight in weights.items()})
    return vectors


def cosine(a: Mapping[str, float], b: Mapping[str, float]) -> float:
    # `fsum` is exact, so the order of a set, which varies from run to run, cannot tip a tie.
    return math.fsum([a[term] * b[term] for term in a.keys() & b.keys()])
