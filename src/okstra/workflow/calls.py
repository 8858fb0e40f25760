"""The objects that the verbs of a `Context` return, and that a workflow awaits."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import cached_property
from typing import Any, TypeVar

from okstra.workflow.jobs import JobRequest

T = TypeVar("T")


class Call(Coroutine[Any, Any, T]):
    """A step that starts when it is awaited, or is given to `Context.gather`.

    It works wherever a coroutine does. Unlike one, it can be awaited again for the same value,
    and `gather` can see the job in it, so as to start several jobs as one round.
    """

    def __init__(
        self,
        step_id: str,
        perform: Callable[[], Awaitable[T]],
        unstarted: dict["Call[Any]", None],
        job: JobRequest | None = None,
    ) -> None:
        """The call stays in `unstarted` until it is awaited."""
        self.step_id, self.job = step_id, job
        self._perform, self._unstarted = perform, unstarted
        self._values: list[T] = []
        unstarted[self] = None

    def __repr__(self) -> str:
        return f"<step {self.step_id!r}, to be awaited>"

    @property
    def is_done(self) -> bool:
        return bool(self._values)

    def mark_started(self) -> None:
        self._unstarted.pop(self, None)

    def finish(self, value: T) -> None:
        self._values.append(value)

    async def _value(self) -> T:
        self.mark_started()
        if not self._values:
            self.finish(await self._perform())
        return self._values[0]

    def __await__(self) -> Generator[Any, None, T]:
        return self._value().__await__()

    # A task of trio or asyncio drives a coroutine through the three methods below.

    @cached_property
    def _coroutine(self) -> Coroutine[Any, Any, T]:
        self.mark_started()  # A task may be cancelled before its first turn.
        return self._value()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()
