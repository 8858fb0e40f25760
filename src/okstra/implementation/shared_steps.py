"""Steps that an implementation comes to more than once, such as a check on the same commit."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from okstra.workflow.context import Context

T = TypeVar("T")


class SharedSteps:
    """Takes each step once, and gives its value to everyone who asks for it.

    The kernel refuses an id that is used twice. An id that is given here has to name all that its
    step depends on, so that a second request with it means the same step.
    """

    def __init__(self, kernel: Context) -> None:
        self._kernel = kernel
        self._values: dict[str, Any] = {}
        self._locks: dict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def once(self, step_id: str, take: Callable[[], Awaitable[T]]) -> T:
        """Await `take()`, unless that has been done for this id."""
        # Two stages may ask at the same time, and then the second has to wait for the first.
        async with self._locks[step_id]:
            if step_id not in self._values:
                self._values[step_id] = await take()
        value: T = self._values[step_id]
        return value

    async def step(
        self, step_id: str, function: Callable[[], T], *, returns: type[T], inputs: object
    ) -> T:
        return await self.once(
            step_id, lambda: self._kernel.step(step_id, function, returns=returns, inputs=inputs)
        )

    async def effect(
        self, step_id: str, function: Callable[[str], T], *, returns: type[T], inputs: object
    ) -> T:
        return await self.once(
            step_id, lambda: self._kernel.effect(step_id, function, returns=returns, inputs=inputs)
        )
