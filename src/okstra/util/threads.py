"""Calling a function in a thread, on a system whose workers may have used up its threads."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import anyio

from okstra.util.errors import is_out_of_threads

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_RETRY_SECONDS = 0.05
_PATIENCE_SECONDS = 20


async def in_thread(
    function: Callable[[*Arguments], T],
    *arguments: *Arguments,
    abandon_on_cancel: bool = False,
    limiter: anyio.CapacityLimiter | None = None,
) -> T:
    """`anyio.to_thread.run_sync`, but if no thread can start, it waits a while for one."""
    has_begun, give_up_at = False, anyio.current_time() + _PATIENCE_SECONDS

    def call() -> T:
        nonlocal has_begun
        has_begun = True
        return function(*arguments)

    while True:
        try:
            return await anyio.to_thread.run_sync(
                call, abandon_on_cancel=abandon_on_cancel, limiter=limiter
            )
        except RuntimeError as error:
            if has_begun or not is_out_of_threads(error) or anyio.current_time() > give_up_at:
                raise
        await anyio.sleep(_RETRY_SECONDS)
