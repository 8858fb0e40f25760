"""`okstra conformance`: decide from stored conformance results whether stages may proceed."""

import json
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.implementation.conformance_files import read_manifest, read_path_list, read_result
from okstra.implementation.rules.conformance import decide
from okstra.util.text import one_line


@click.command("conformance", cls=Command)
@click.option(
    "--manifest",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path),
    help="The conformance manifest. The results, `result-stage-<N>.json`, lie beside it.",
)
@click.option(
    "--changed-path",
    metavar="PATH",
    multiple=True,
    help="A path that the work changed. Repeatable.",
)
@click.option(
    "--changed-paths-from",
    metavar="FILE",
    multiple=True,
    help="A file with a changed path on each line, or - for stdin. Repeatable.",
)
@options.as_json
def command(
    manifest: Path,
    changed_path: tuple[str, ...],
    changed_paths_from: tuple[str, ...],
    as_json: bool,
) -> int:
    """It reads the result that each stage's conformance script left, and runs no script itself.
    Exits 1 if any stage is blocked.

    Examples:
        okstra conformance --manifest qa/manifest.json
    """
    entries = read_manifest(manifest).entries
    listed = [path for source in changed_paths_from for path in read_path_list(source)]
    for entry in entries:
        entry.changed_paths += [*listed, *changed_path]
    verdicts = [decide(entry, read_result(manifest, entry)) for entry in entries]
    ok = all(verdict.ok for verdict in verdicts)
    if as_json:
        terminal.emit(json.dumps({"ok": ok, "verdicts": [v.model_dump() for v in verdicts]}))
    else:
        lines = [f"{v.status:<8}  {one_line(v.stage_key)}: {v.message}" for v in verdicts]
        terminal.emit("\n".join(lines) or "The manifest has no entries.")
    return 0 if ok else 1
