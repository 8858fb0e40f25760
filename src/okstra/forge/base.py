"""What okstra needs of a forge, in words that fit both GitHub and GitLab."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypeVar

from pydantic import TypeAdapter

from okstra.contracts.pull_requests import PullRequest
from okstra.forge.http import Api, ForgeError, Wait
from okstra.forge.rules.hunks import CommentPosition, FilePatch
from okstra.forge.settings import ForgeSettings
from okstra.util import log

P = ParamSpec("P")
T = TypeVar("T")


class Comment(NamedTuple):
    """A comment that is on a pull request."""

    id: int
    body: str


class InlineComment(NamedTuple):
    """A comment that is to be put on lines of the diff."""

    anchor: CommentPosition
    body: str


class TokenAccount(NamedTuple):
    """The account that a token posts as, as far as the forge tells."""

    name: str | None = None
    id: int | None = None
    is_an_app: bool = False

    def may_be(self, author: Mapping[str, Any] | None) -> bool:
        """Whether a comment's author may be this account. It may if the forge does not say."""
        if author is None:  # A deleted account.
            return False
        name = author.get("login") or author.get("username")
        if self.id is not None and "id" in author:
            return str(author["id"]) == str(self.id)
        if self.name and name:
            return self.name.lower() == str(name).lower()
        if self.is_an_app and name:
            return name.endswith("[bot]") or author.get("type") == "Bot"
        return True

    @property
    def is_known(self) -> bool:
        return self.name is not None or self.id is not None


class Forge(ABC):
    """The API of one forge, for one project. Each method that writes makes one request."""

    max_body: ClassVar[int]
    """The most characters that a comment may have."""
    batch_size: ClassVar[int]
    """How many inline comments one request can post."""
    permission: ClassVar[str]
    """What a token needs in order to post."""

    def __init__(self, settings: ForgeSettings, wait: Wait) -> None:
        self.settings = settings
        self.api = Api(settings, self._headers(), wait, self.permission)

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    @abstractmethod
    def account(self) -> TokenAccount:
        """Identify the account that the token posts as."""

    @abstractmethod
    def pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    def open_requests(self, branch: str | None, commit: str | None) -> list[int]:
        """Find the open pull requests whose head is that commit, or else a branch of that name."""

    @abstractmethod
    def diff(self, pull: PullRequest) -> list[FilePatch]: ...

    @abstractmethod
    def comments_by(
        self, account: TokenAccount, pull: PullRequest, *, inline: bool
    ) -> list[Comment]:
        """List an account's comments: those on lines of the diff, or else the others."""

    @abstractmethod
    def add_inline(self, pull: PullRequest, comments: Sequence[InlineComment]) -> None:
        """Post up to `batch_size` comments: all of them, or none."""

    @abstractmethod
    def add_comment(self, pull: PullRequest, body: str) -> None: ...

    @abstractmethod
    def edit_comment(self, pull: PullRequest, comment: Comment, body: str) -> None: ...

    @abstractmethod
    def delete_comment(self, pull: PullRequest, comment: Comment, *, inline: bool) -> None: ...

    @staticmethod
    @abstractmethod
    def suggestion_fence(line_count: int) -> str:
        """The word after the backticks of a suggestion that replaces so many lines."""


def best_matches(
    heads: Sequence[tuple[int, str, str]], branch: str | None, commit: str | None
) -> list[int]:
    """Choose the open requests that best fit a branch and a commit.

    `heads` has the number, branch and commit of each. The commit counts for more, because forks
    reuse branch names.
    """
    on_branch = [number for number, its_branch, _ in heads if its_branch == branch]
    at_commit = [number for number, _, its_commit in heads if its_commit == commit]
    return [number for number in at_commit if number in on_branch] or at_commit or on_branch


def reads_answer(method: Callable[P, T]) -> Callable[P, T]:
    """Mark a method that picks a forge's JSON apart, so that another shape is a clear error."""

    @wraps(method)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            # A value of the wrong type must fail here, and not later, where it is used.
            returned: TypeAdapter[T] = TypeAdapter(method.__annotations__["return"])
            return returned.validate_python(method(*arguments, **keywords))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            log.swallowed(error)
            subject = method.__name__.replace("_", " ").strip()
            fault = f"lacks {error}" if isinstance(error, KeyError) else "has an unknown shape"
            raise ForgeError(
                f"the forge's answer for {subject} {fault}. "
                "Check that its address is that of the API"
            ) from None

    return checked
