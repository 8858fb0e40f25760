"""The environment variables that hold a token for GitHub or GitLab, which workers must not get."""

from collections.abc import Mapping

GITHUB = ("GITHUB_TOKEN", "GH_TOKEN")
GITHUB_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
GITLAB = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GITLAB_PRIVATE_TOKEN", "GL_TOKEN")
_NEVER_USED = (
    "OAUTH_TOKEN",  # glab reads it, but the name is too common to send its value anywhere.
    "CI_JOB_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
)
_ALL = (*GITHUB, *GITHUB_ENTERPRISE, *GITLAB, *_NEVER_USED)
SHORTEST_TOKEN = 12
"""A shorter value is a placeholder, such as "none", which other variables may hold by chance."""


def without_forge_tokens(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the tokens' variables, and any other that repeats one, as `CI_REPOSITORY_URL` does."""
    values = (env.get(name, "").strip() for name in _ALL)
    tokens = [value for value in values if len(value) >= SHORTEST_TOKEN]
    return {
        name: value
        for name, value in env.items()
        if name not in _ALL and not any(token in value for token in tokens)
    }
