"""Detects design surfaces, such as stored data or security, from a stage's paths and words."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, get_args

from okstra.contracts.planning import Stage, SurfaceKind

KINDS: tuple[SurfaceKind, ...] = get_args(SurfaceKind)


class Surface(NamedTuple):
    """An area that a stage touches and that needs a design first, such as stored data."""

    kind: SurfaceKind
    trigger: str
    """The path or the words by which it was detected."""


# Each false alarm costs a design and a round of votes. So words with an everyday meaning in code,
# such as "model", "index", "token", "lock" and "session", count only within a phrase.
_PATH_WORDS: dict[SurfaceKind, str] = {
    "external-interface": "api apis endpoint endpoints routes controller controllers webhook "
    "webhooks openapi swagger graphql grpc proto thrift wsdl",
    "stored-data": "migration migrations migrate alembic flyway liquibase sql prisma ddl",
    "concurrency": "concurrency mutex semaphore locking threading threadpool",
    "security": "auth authn authz authentication authorization oauth jwt security crypto "
    "permissions rbac acl credentials secrets password passwords csrf",
    "configuration": "config configs configuration settings dotenv dockerfile tf tfvars helm",
}
_PHRASES: dict[SurfaceKind, str] = {
    "external-interface": r"endpoints?|webhooks?|openapi|graphql|grpc|wire formats?"
    r"|(?:public|rest|http|external|third-party) (?:apis?|interfaces?)|http routes?",
    "stored-data": r"(?:database|db|data|schema|sql) migrations?|(?:database|db) "
    r"(?:schemas?|tables?|columns?|index(?:es)?)|(?:create|alter|drop) table|backfills?"
    r"|(?:foreign|primary) keys?|unique (?:index|constraint)|(?:on-disk|storage) formats?",
    "concurrency": r"concurren(?:cy|t|tly)|mutex(?:es)?|semaphores?|deadlocks?|race conditions?"
    r"|thread[- ](?:safe|safety|pools?)|(?:row|advisory|distributed|file) locks?"
    r"|(?:optimistic|pessimistic) locking|(?:database|db) transactions?",
    "security": r"authenticat(?:e|es|ion)|authori[sz]ation|oauth2?|jwts?|csrf|passwords?"
    r"|credentials?|(?:en|de)crypt(?:s|ion)?|access control|api keys?"
    r"|(?:access|refresh|bearer|session) tokens?",
    "configuration": r"environment variables?|env vars?|feature flags?"
    r"|config(?:uration)? (?:files?|keys?|options?|settings?)",
}

_KIND_OF_WORD = {word: kind for kind, words in _PATH_WORDS.items() for word in words.split()}
_PHRASE = re.compile(
    r"(?<![\w/.-])(?:" + "|".join(f"({_PHRASES[kind]})" for kind in KINDS) + r")(?![\w/]|\.\w)"
)
_PATH_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TEST_OR_PROSE = re.compile(
    r"(?:^|/)(?:tests?|__tests__|testdata|fixtures|docs?)(?:/|$)|(?:^|/)test_[^/]*$"
    r"|[._](?:test|spec)\.\w+$|\.(?:md|rst|txt|adoc)$"
)
_DOTENV = re.compile(r"(?:^|/)\.env(?:\.[^/]*)?$")


def detect_surfaces(stage: Stage) -> list[Surface]:
    """Return at most one surface of each kind. A path is preferred to words as its trigger."""
    paths = [*stage.write_paths, *(path for step in stage.steps for path in step.files)]
    if all(_TEST_OR_PROSE.search(path) for path in paths):
        return []  # Tests and docs may mention any surface, but cannot change one.
    spoken = (
        Surface(KINDS[(match.lastindex or 1) - 1], match[0])
        for step in stage.steps
        for match in _PHRASE.finditer(" ".join(step.action.lower().split()))
    )
    return _first_of_each_kind([*surfaces_of_paths(paths), *spoken])


def surfaces_of_paths(paths: Iterable[str]) -> list[Surface]:
    """Return at most one surface of each kind that the paths show. Tests and docs show none."""
    return _first_of_each_kind(Surface(kind, path) for path in paths for kind in _kinds_of(path))


@lru_cache(maxsize=4096)
def _kinds_of(path: str) -> frozenset[SurfaceKind]:
    if _TEST_OR_PROSE.search(path):
        return frozenset()
    words = ["dotenv"] if _DOTENV.search(path) else []
    words += [word.lower() for word in _PATH_WORD.findall(path)]
    return frozenset(_KIND_OF_WORD[word] for word in words if word in _KIND_OF_WORD)


def _first_of_each_kind(surfaces: Iterable[Surface]) -> list[Surface]:
    first: dict[SurfaceKind, Surface] = {}
    for surface in surfaces:
        first.setdefault(surface.kind, surface)
    return [first[kind] for kind in KINDS if kind in first]
