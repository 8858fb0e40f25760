"""Fetching a pull request's commits. No file, branch, tag or FETCH_HEAD of the checkout changes."""

from okstra.contracts.pull_requests import PullRequest
from okstra.git.command import GitError, git, git_or_none
from okstra.git.repository import Repository
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.redaction import Redactor

_FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules"),
    *("--no-write-fetch-head", "--refmap="),
)
_DEEPER = ("--deepen=50", "--deepen=1000", "--unshallow")


def fetch(repo: Repository, remote: str | None, pull: PullRequest) -> None:
    """Get the request's head and base, and in a shallow clone the history between them."""
    if _is_complete(repo, pull):
        return
    if remote is None:
        raise BadInput(f"this clone lacks the commits of {pull.name}, and has no remote; add one")
    with repo.locked():  # git refuses to deepen a clone twice at once.
        for deeper in _DEEPER:
            is_shallow = _is_shallow(repo)
            _fetch(repo, remote, pull, [deeper] if is_shallow else [])
            if _is_complete(repo, pull):
                return
            if not is_shallow:
                break
    raise BadInput(
        f"{remote} has no history that joins the head of {pull.name}, {pull.head_commit[:12]}, to "
        f"its base. Check that {remote} is {pull.project}, or try again if somebody has just pushed"
    )


def _fetch(repo: Repository, remote: str, pull: PullRequest, depth: list[str]) -> None:
    command = (*_FETCH, *depth, "--end-of-options", remote)
    with log.suppress(GitError):  # A server may hand out only what a ref names.
        git(repo.top, *command, pull.head_commit, pull.base_commit)
        return
    folder = "pull" if pull.forge == "github" else "merge-requests"
    base = f"refs/heads/{pull.base_branch}"
    try:
        git(repo.top, "check-ref-format", base)  # With a colon in it, it would write to a ref.
        git(repo.top, *command, f"refs/{folder}/{pull.number}/head", base)
    except GitError as error:
        raise BadInput(
            f"cannot fetch {pull.name} from {remote}: {Redactor().redact(str(error))}. If git has "
            "no login here, give actions/checkout `fetch-depth: 0`, which leaves nothing to fetch"
        ) from None


def _is_complete(repo: Repository, pull: PullRequest) -> bool:
    head, base = pull.head_commit, pull.base_commit
    if not (repo.has_commit(head) and repo.has_commit(base)):
        return False
    if git_or_none(repo.top, "merge-base", head, base) is None:
        return False
    # Where a shallow clone's history is cut off on either side, a later fork point may be hidden.
    return not (
        _is_shallow(repo) and git(repo.top, "rev-list", "--max-parents=0", f"{head}...{base}")
    )


def _is_shallow(repo: Repository) -> bool:
    return git(repo.top, "rev-parse", "--is-shallow-repository") == "true"
