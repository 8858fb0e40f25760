"""Commits and digests, cut to a length that a person can compare."""

COMMIT_DIGITS = 10
DIGEST_DIGITS = 12


def short_commit(commit: str) -> str:
    return commit[:COMMIT_DIGITS]


def short_digest(digest: str) -> str:
    algorithm, colon, digits = digest.rpartition(":")
    return algorithm + colon + digits[:DIGEST_DIGITS]
