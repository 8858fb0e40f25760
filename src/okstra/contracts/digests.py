"""The digest of a document's content, however it was formatted."""

import json
from typing import Any

from okstra.contracts.base import Model
from okstra.util.text import digest_of


def content_digest(document: Model, only: dict[str, Any] | None = None) -> str:
    """Defaults are left out, so that a field which a later release adds does not change it."""
    content = document.model_dump(mode="json", include=only, exclude_defaults=True)
    return digest_of(json.dumps(content, sort_keys=True, separators=(",", ":")))
