"""Showing an exception of a user's code without the frames of okstra and of the event loop."""

import contextlib
import os
import sysconfig
from traceback import FrameSummary, StackSummary, TracebackException

from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import one_line, shortened

_MAX_CHARACTERS = 100_000
_SIGNS_OF_ASYNCIO = ("no running event loop", "no current event loop", "unrecognized yield")
_OKSTRA = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MACHINERY = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("anyio", "asyncio", "importlib", "outcome", "trio")
)
_LIBRARIES = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib")})


def format_traceback(error: BaseException) -> str:
    """The traceback as Python prints it, with its causes and with the members of a group."""
    whole = TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:
        part.stack = StackSummary.from_list([f for f in part.stack if _is_the_users(f)])
        parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    text = "".join(whole.format()).encode(errors="backslashreplace").decode()
    return shortened(text, _MAX_CHARACTERS)


def describe_exception(error: BaseException) -> str:
    """The exception on one line, with the line of the user's code that raised it."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    details = TracebackException.from_exception(error)
    places = [(frame.filename, frame.lineno) for frame in details.stack if _is_the_users(frame)]
    places = [place for place in places if not place[0].startswith(_LIBRARIES)] or places
    text = str(details)
    if isinstance(error, BadInput) and error.faults:
        text = "; ".join(map(str, error.faults))
    if isinstance(error, SyntaxError) and error.filename:
        places, text = [(error.filename, error.lineno)], error.msg
    if not isinstance(error, OkstraError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    if any(sign in text for sign in _SIGNS_OF_ASYNCIO):
        text += "; okstra's commands run a workflow on trio, so use anyio in place of asyncio"
    text = one_line(text.encode(errors="backslashreplace").decode(), 2000)
    if not places:
        return text
    file, line = places[-1]
    return f"{text} ({os.path.basename(file)}, line {line})"


def _is_the_users(frame: FrameSummary) -> bool:
    file = frame.filename
    return not (
        file.startswith((_OKSTRA, contextlib.__file__, "<frozen "))
        or any(part in file for part in _MACHINERY)
    )
