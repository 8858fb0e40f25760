"""Requests to a forge's API: pages, rate limits and retries, with the token kept on one host."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import httpx2 as httpx
from pydantic_core import from_json

from okstra.forge.replies import BoundedClient, Reply
from okstra.forge.settings import ForgeSettings
from okstra.util import log
from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import one_line, redact
from okstra.util.version import VERSION

MAX_WAIT_SECONDS = 300
"""How long one command waits for rate limits, in all."""
MAX_TRIES = 4
_SILENCE_SECONDS = 30
_UNSTATED_LIMIT_SECONDS = 60
_MAX_PAGES = 300
_MAX_LIST_BYTES = 256 * 2**20
_MAX_REDIRECTS = 3
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

Wait = Callable[[float, str], None]
"""Sleeps for some seconds, after it has told the user the text, if there is any."""


class ForgeError(OkstraError):
    """A forge could not be reached, or has refused a request."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TryAgain(ForgeError):
    """A temporary failure. Unless it is a rate limit, a write may have taken effect anyway."""

    def __init__(self, message: str, limit_seconds: float | None = None) -> None:
        super().__init__(message)
        self.limit_seconds = limit_seconds


@contextmanager
def if_offered() -> Iterator[None]:
    """Leave the block at an endpoint that the server lacks, as an old one or a gateway may."""
    try:
        yield
    except ForgeError as error:
        if error.status not in (404, 405):
            raise
        log.swallowed(error)


class Api:
    """A connection to one forge. A read is repeated here, and a write is left to its caller."""

    def __init__(
        self, settings: ForgeSettings, headers: Mapping[str, str], wait: Wait, permission: str
    ) -> None:
        """`permission` is the advice for a token that may not do what is asked."""
        self._settings, self._wait, self._permission = settings, wait, permission
        self._waited = 0.0
        try:
            self._base = httpx.URL(settings.api_url)
            client = httpx.Client(
                headers={"User-Agent": f"okstra/{VERSION}", **headers},
                timeout=_SILENCE_SECONDS,
                trust_env=self._base.host not in _LOOPBACK,  # A proxy would see the token.
            )
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise ForgeError(
                f"cannot connect to {settings.api_url}: {self._safe(error)}. "
                "Check that address, and variables such as HTTPS_PROXY and SSL_CERT_FILE"
            ) from None
        self._client = BoundedClient(client)

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, **query: str) -> Any:
        return self._json(self._read(path, query).body)

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        """Yield the items of every page of a list."""
        query["per_page"] = "100"
        size = 0
        for _ in range(_MAX_PAGES):
            response, body = self._read(path, query)
            if (size := size + len(body)) > _MAX_LIST_BYTES:
                raise ForgeError(
                    f"the pages of {self._settings.api_url}{path} are larger than the limit of "
                    f"{_MAX_LIST_BYTES // 2**20} MiB in all"
                )
            if not isinstance(items := self._json(body), list):
                raise ForgeError(f"{self._settings.api_url}{path} did not answer with a list")
            yield from items
            if link := response.links.get("next"):
                # Only the query is taken, so that a link cannot lead the token to another host.
                query = query | dict(httpx.QueryParams(link["url"].partition("?")[2]))
            elif page := response.headers.get("x-next-page"):
                query["page"] = page
            else:
                return
        raise ForgeError(f"{self._settings.api_url}{path} has more than {_MAX_PAGES} pages")

    def send(self, method: str, path: str, body: object = None) -> Any:
        """Make a request once. Raises `TryAgain` if it is worth another try."""
        reply = self._request(method, path, None, body)
        with suppress(ValueError):
            return from_json(reply.body)
        return None

    def pause(self, error: TryAgain, tries: int) -> None:
        """Wait before the next try, or give up if there have been enough."""
        if (seconds := error.limit_seconds) is None:
            if tries >= MAX_TRIES:
                raise ForgeError(f"{error}, {tries} times. Try again later") from None
            seconds = 2 ** (tries - 1)
        elif self._waited + seconds > MAX_WAIT_SECONDS:
            raise ForgeError(
                f"{error} for another {seconds:,.0f} s, and okstra waits {MAX_WAIT_SECONDS} s at "
                "most. Try again then"
            ) from None
        else:
            self._waited += seconds
        self._wait(seconds, f"{error}; waiting {seconds:.0f} s")

    def _read(self, path: str, query: Mapping[str, str]) -> Reply:
        tries = count(1)
        while True:
            try:
                return self._request("GET", path, query, None)
            except TryAgain as error:
                self.pause(error, next(tries))

    def _request(
        self, method: str, path: str, query: Mapping[str, str] | None, body: object
    ) -> Reply:
        url = httpx.URL(httpx.URL(f"{self._settings.api_url}{path}"), params=query or None)
        for _ in range(1 + _MAX_REDIRECTS):
            try:
                with log.timed("forge.request", method=method, path=url.path) as outcome:
                    reply = self._client.request(method, url, body)
                    response = reply.response
                    outcome["status"] = response.status_code
            except BadInput as error:
                raise ForgeError(
                    f"{self._host} answered {method} {url.path}, but {error}"
                ) from None
            except httpx.RequestError as error:
                cause = self._safe(error) or type(error).__name__
                raise TryAgain(f"the connection to {self._host} failed ({cause})") from None
            if response.is_success:
                return reply
            if response.next_request is None:
                raise self._failure(reply)
            url = response.next_request.url  # A repository that was renamed.
            if (url.scheme, url.netloc) != (self._base.scheme, self._base.netloc):
                break
        raise ForgeError(
            f"{self._host} redirects to {self._safe(url.copy_with(query=None))}, where the token "
            "is not sent. If the project has moved, correct the remote or the API's address"
        )

    def _failure(self, reply: Reply) -> ForgeError:
        response = reply.response
        status, request, said = response.status_code, response.request, self._reason(reply)
        if (seconds := rate_limit(status, response.headers, said, time.time())) is not None:
            return TryAgain(f"{self._host} limits the rate of requests", seconds)
        message = f"{self._host} answered {request.method} {request.url.path} with {status} {said}"
        if status >= 500 or status == 408:
            return TryAgain(message)
        source = self._settings.token_source
        if status in (401, 403, 404) and not self._settings.token:
            message += f". If the project is private, set {source}"
        elif status == 401:
            message += f". The token from {source} is wrong or has expired; replace it"
        elif status == 403 or (status == 404 and request.method != "GET"):
            message += f". The token from {source} lacks a permission: {self._permission}"
        elif status == 404:
            message += f". Check the number, and that the token from {source} may see the project"
        return ForgeError(message, status)

    def _reason(self, reply: Reply) -> str:
        with suppress(ValueError, AttributeError):
            answer = from_json(reply.body)
            parts = (answer.get(key) for key in ("message", "error", "errors"))
            return f"({self._safe(': '.join(map(str, filter(None, parts))))})"
        return f"({reply.response.reason_phrase})"

    def _json(self, body: bytearray) -> Any:
        try:
            return from_json(body)
        except ValueError:
            raise ForgeError(
                f"{self._settings.api_url} did not answer with JSON; is it the API's address?"
            ) from None

    @property
    def _host(self) -> str:
        return self._base.netloc.decode()

    def _safe(self, said: object) -> str:
        """Make a server's text safe to show: on one line, and without the token."""
        return one_line(redact(str(said), [self._settings.token or ""]))


def rate_limit(status: int, headers: Mapping[str, str], said: str, now: float) -> float | None:
    """Return how many seconds a rate limit lasts, or None if the answer is not about one."""
    is_spent = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    after = headers.get("retry-after", "")
    is_limit = after or is_spent or re.search("rate limit|abuse detection", said, re.IGNORECASE)
    if not (status == 429 or (status == 403 and is_limit)):
        return None
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset") or ""
    seconds: float = _UNSTATED_LIMIT_SECONDS
    with suppress(ValueError, OverflowError):
        if after:
            is_date = not after.isdecimal()
            seconds = parsedate_to_datetime(after).timestamp() - now if is_date else float(after)
        elif is_spent:
            seconds = int(reset) - now + 1
    return max(seconds, 1)
