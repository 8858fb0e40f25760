"""The digest of a document's content, which does not depend on its formatting."""

import json
from typing import Any

from okstra.contracts.base import Model
from okstra.util.text import digest_of


def content_digest(document: Model, only: dict[str, Any] | None = None) -> str:
    """Digest a document. Defaults are left out, so that adding a field keeps old digests valid."""
    content = document.model_dump(mode="json", include=only, exclude_defaults=True)
    return digest_of(json.dumps(content, sort_keys=True, separators=(",", ":")))
