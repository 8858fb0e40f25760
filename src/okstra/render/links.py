"""The addresses that a report may link to. For anything else, the address is None."""

import posixpath
import re
from urllib.parse import quote

from okstra.contracts.report import CheckedCitation, Meta
from okstra.journal.layout import TASKS_DIR

_WEB_ADDRESS = re.compile(r"https?://[a-z0-9.-]+(:\d+)?([/?#][!-~]*)?", re.IGNORECASE | re.ASCII)
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")


def web_url(url: str | None) -> str | None:
    if not url or not _WEB_ADDRESS.fullmatch(url):
        return None
    # SARIF asks for a valid URI, which has one fragment and no stray percent sign.
    parts = _STRAY_PERCENT.sub("%25", url).split("#", 1)
    return "#".join(quote(part, safe="/:?&=%+,;@") for part in parts)


def project_uri(path: str) -> str | None:
    """`path` as a URI from the project's root. Encoded, a colon cannot start a scheme."""
    path = posixpath.normpath(path)
    if path.split("/")[0] in ("", ".", ".."):
        return None
    return quote(path, errors="backslashreplace")


def cited_uri(citation: CheckedCitation) -> str | None:
    file_exists = citation.verified or citation.fault in ("no-such-line", "no-quote")
    return project_uri(citation.path) if file_exists else None


def run_dir_of(meta: Meta) -> str:
    """The folder of a report's run, relative to the project's root."""
    return f"{TASKS_DIR}/{meta.task_key}/runs/{meta.task_type}"


class Links:
    """Makes the addresses of a project's files, relative to the folder in which a report lies."""

    def __init__(self, meta: Meta) -> None:
        run_dir = f"{run_dir_of(meta)}/"
        self._run_dir = quote(run_dir)
        self._to_root = "../" * (run_dir.count("/") + 1)

    def file(self, path: str | None) -> str | None:
        uri = project_uri(path) if path else None
        if uri and uri.startswith(self._run_dir):
            return "../" + uri.removeprefix(self._run_dir)
        return uri and self._to_root + uri

    def code(self, citation: CheckedCitation) -> str | None:
        uri = None if citation.in_base else cited_uri(citation)
        return uri and self._to_root + uri + (f"#L{citation.line}" if citation.line else "")
