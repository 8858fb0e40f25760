"""The hidden first line of okstra's comments, which is how any clone knows what has been posted."""

import base64
import re

from okstra.contracts.pull_requests import CommentMarker
from okstra.util.errors import OkstraError

# Only the very start counts, since a worker's words and quoted replies come later in a body.
_MARKER = re.compile(r"\A<!-- okstra:(summary|finding) ([A-Za-z0-9+/=]+) -->")


def write_marker(marker: CommentMarker) -> str:
    data = marker.model_dump_json(exclude_none=True).encode()
    return f"<!-- okstra:{marker.kind} {base64.b64encode(data).decode()} -->"


def read_marker(body: str) -> CommentMarker | None:
    """Return a comment's marker, or None if the comment is not okstra's."""
    if (match := _MARKER.match(body)) is None:
        return None
    try:
        return CommentMarker.model_validate_json(base64.b64decode(match[2]))
    except ValueError:
        raise OkstraError(
            f"the first line of an earlier {match[1]} comment was edited, or is from a newer "
            "okstra, so what has been posted is unknown. Delete that comment, or upgrade okstra"
        ) from None
