"""The two files of an approval: the Markdown that the user read, and the pin beside it."""

import json
import os
import shlex
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.plan_gate import Approval
from okstra.contracts.step_files import read_model
from okstra.journal.layout import beside
from okstra.planning.plan_files import StoredPlan, is_pinned, pin_path
from okstra.planning.rules.front_matter import (
    FrontMatter,
    body_of,
    read_front_matter,
    with_front_matter,
)
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import digest_of, quoted
from okstra.util.version import VERSION


@dataclass(frozen=True, slots=True)
class PlanMarkdown:
    """A plan's Markdown file, whose front matter the user may edit to approve the plan."""

    path: Path
    text: str

    @classmethod
    def read(cls, data: Path) -> "PlanMarkdown | None":
        """Read the Markdown beside `data`, or return None if there is none."""
        if not os.path.exists(path := beside(data, "md")):
            return None
        return cls(path, documents.read_file(path, regular_only=True))

    @property
    def front_matter(self) -> FrontMatter:
        return read_front_matter(self.text, str(self.path))

    @property
    def body_lines(self) -> list[str]:
        return [line.rstrip() for line in body_of(self.text, str(self.path)).strip().splitlines()]

    @property
    def body_digest(self) -> str:
        return digest_of("\n".join(self.body_lines))

    def text_with(self, values: FrontMatter) -> str:
        return with_front_matter(self.text, str(self.path), values)


def require_unedited(stored: StoredPlan, present: PlanMarkdown | None) -> PlanMarkdown:
    """Return `present` if it shows what the data holds, or a new rendering if it is None."""
    if present and _is_as_another_release_wrote_it(stored, present):
        return present
    # Imported late: the status of a plan that is pinned or not approved needs no rendering.
    from okstra.planning.report.layout import lay_out
    from okstra.render.markdown import to_markdown

    path = beside(stored.data, "md")
    fresh = PlanMarkdown(path, to_markdown(lay_out(stored.report)))
    if present is None:
        return fresh
    for found, due in zip_longest(present.body_lines, fresh.body_lines):
        if found != due:
            command = command_on("render-final-report", stored.data)
            raise BadInput(
                f"{path} is not what its data renders to: found {_shown(found)}, expected "
                f"{_shown(due)}. The plan is the data file, and only the front matter may be "
                f"edited here. Render it again with `{command}`"
            )
    return present


def write_front_matter(markdown: PlanMarkdown, values: FrontMatter) -> None:
    """Rewrite the front matter, and keep the encoding and byte order mark that an editor left."""
    path = markdown.path
    encoding = json.detect_encoding(path.read_bytes() if path.exists() else b"")
    files.write_atomically(path, markdown.text_with(values).encode(encoding), durable=True)


def read_pin(data: Path) -> Approval | None:
    if not os.path.exists(pin_path(data)):
        return None
    try:
        return read_model(pin_path(data), Approval)
    except BadInput as damage:
        again = command_on("approve", data)
        raise BadInput(f"{damage}\nThe approval is unreadable; run `{again}` again") from None


def write_pin(data: Path, approval: Approval) -> None:
    text = approval.model_dump_json(indent=1) + "\n"
    files.write_atomically(pin_path(data), text.encode(), durable=True)


def command_on(name: str, data: Path) -> str:
    return shlex.join(["okstra", name, str(data)])


def unchecked_edits_note(stored: StoredPlan) -> str | None:
    """A warning, if an edit to the plan's Markdown would go unnoticed."""
    version = stored.report.meta.okstra_version
    if version == VERSION or is_pinned(stored.data, stored.report):
        return None
    return (
        f"okstra {version} wrote this plan, so edits to its Markdown cannot be detected, and are "
        f"not implemented; `{command_on('render-final-report', stored.data)}` shows what is"
    )


def _is_as_another_release_wrote_it(stored: StoredPlan, markdown: PlanMarkdown) -> bool:
    """Whether to take the Markdown as unedited although this release renders it otherwise.

    Each release words the same data in its own way, so only a pin can show an edit.
    """
    if is_pinned(stored.data, stored.report) and (approval := read_pin(stored.data)):
        return approval.markdown_digest == markdown.body_digest
    return stored.report.meta.okstra_version != VERSION


def _shown(line: str | None) -> str:
    return "the end of the file" if line is None else quoted(line, 120)
