"""Opening a project's forge, and finding the pull request that a command means."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from okstra.contracts.pull_requests import PullRequest
from okstra.forge.base import Forge
from okstra.forge.github import GitHub
from okstra.forge.gitlab import GitLab
from okstra.forge.http import ForgeError, Wait
from okstra.forge.settings import ForgeSettings, find_settings, number_of_job
from okstra.util.errors import BadInput
from okstra.util.text import join_limited

_FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab}


@contextmanager
def connect(settings: ForgeSettings, wait: Wait) -> Iterator[Forge]:
    forge = _FORGES[settings.forge](settings, wait)
    with closing(forge.api):
        yield forge


def settings_for(root: Path, pull: PullRequest) -> ForgeSettings:
    """Find the token for a stored request anew. A run's files must not decide where it is sent."""
    settings = find_settings(root, os.environ)
    if settings.api_url != pull.api_url:
        raise BadInput(
            f"this run posts to {pull.api_url}, but the forge here is {settings.api_url}. "
            "Set the variables that it was started with"
        )
    settings.require_token()
    return replace(settings, project=pull.project)


def find_request(
    forge: Forge, number: int | None, branch: str | None, commit: str | None
) -> PullRequest:
    """Get the request with that number, or else this CI job's, or else that of the branch."""
    number = number or number_of_job(forge.settings.forge, os.environ)
    try:
        return forge.pull_request(number or _only_one(forge, branch, commit))
    except ForgeError as error:
        if error.status in (401, 403, 404):
            raise BadInput(str(error)) from None
        raise


def _only_one(forge: Forge, branch: str | None, commit: str | None) -> int:
    numbers = forge.open_requests(branch, commit)
    if len(numbers) == 1:
        return numbers[0]
    what, project = branch or f"commit {(commit or '')[:12]}", forge.settings.project
    if numbers:
        listed = join_limited(list(map(str, numbers)))
        raise BadInput(f"{what} has several open pull requests ({listed}); name one with --pr N")
    raise BadInput(f"{project} has no open pull request for {what}; open one, or give --pr N")
