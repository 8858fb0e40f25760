"""Item lists, dismissals, MCP configs and instruction files give a value, or a refusal in words."""

import io
import json
import re

from hypothesis import given
from hypothesis import strategies as st

from okstra.intake.config import load_settings
from okstra.intake.conventions import conventions_on_disk
from okstra.intake.items import read_items
from okstra.intake.mcp_config import read_mcp_config
from okstra.review.dismissed_file import parse_dismissals
from tests.fuzz.mutation import corrupted, damaged, garbled, stored
from tests.fuzz.properties import fuzzing, survives_storage, unless_refused

ITEMS = "src/a.py\r\n\n  two words \nélan\rlast"
DISMISSED = json.loads(*stored("dismissed.json"))
SERVERS = {
    "mcpServers": {
        "files": {"command": "serve", "args": ["--root", "."], "env": {"A": "${B:-c}"}, "cwd": "."},
        "web": {"httpUrl": "https://example.com/mcp", "headers": {"Authorization": "Bearer a"}},
        "old": {"type": "sse", "url": "https://example.com:8443/sse", "disabled": False},
    }
}
COMMENTED = f"// Ours.\n/* All\nof them. */{json.dumps(SERVERS, indent=1)[:-2]},\n}}"
INSTRUCTIONS = (
    "# Rules\n@docs/style.md\n@../outside.md\n```\n@code.md\n```\n @./AGENTS.md\nBe brief."
)


class Trickle(io.BytesIO):
    """A pipe that gives a few bytes at a time."""

    def read1(self, _size):
        return super().read1(3)


@fuzzing
@given(
    data=garbled(ITEMS).map(str.encode)
    | corrupted(*(ITEMS.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16"))),
    nul_separated=st.booleans(),
)
def test_items_are_the_same_however_they_arrive(data, nul_separated):
    whole, in_pieces = (
        unless_refused(read_items, stream(data), "-", nul_separated=nul_separated)
        for stream in (io.BytesIO, Trickle)
    )

    assert whole == in_pieces
    if whole and not nul_separated:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        assert whole == [line.rstrip() for line in re.split("[\r\n]", text) if line.strip()]


@fuzzing
@given(damaged(DISMISSED))
def test_dismissals(text):
    dismissed = unless_refused(parse_dismissals, text, "dismissed.json")

    assert dismissed is None or survives_storage(dismissed)


@fuzzing
@given(text=damaged(SERVERS, SERVERS["mcpServers"]) | garbled(COMMENTED))
def test_mcp_config(root, text):
    (root / "mcp.json").write_text(text, "utf-8")

    servers = unless_refused(read_mcp_config, root / "mcp.json")

    assert servers is None or all(map(survives_storage, servers.values()))


def conventions_with(root, text):
    (root / ".okstra/project.json").write_text("{}")
    (root / "docs").mkdir(exist_ok=True)
    (root / "docs/style.md").write_text("Use tabs.\n@../CLAUDE.md")
    (root / "CLAUDE.md").write_text(text, "utf-8")
    return conventions_on_disk(load_settings(root), [], lambda _: True)


@fuzzing
@given(text=garbled(INSTRUCTIONS))
def test_no_import_stops_a_run(root, text):
    assert survives_storage(conventions_with(root, text))


def test_the_samples_are_sound(root):
    (root / "mcp.json").write_text(COMMENTED)

    assert len(read_mcp_config(root / "mcp.json")) == 3
    assert parse_dismissals(json.dumps(DISMISSED), "-").dismissals
    assert len(conventions_with(root, INSTRUCTIONS).files) == 2
