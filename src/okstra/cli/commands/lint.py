"""`okstra lint`: check handoff files, by themselves or against a manifest."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import click

from okstra.cli import terminal
from okstra.cli.command_classes import Argument, Command
from okstra.contracts.handoff import (
    MAX_HANDOFF_BYTES,
    MAX_MANIFEST_BYTES,
    Diagnostic,
    ValidDocument,
)
from okstra.handoff.files import read_changed_paths, read_json
from okstra.handoff.manifests import LintContext
from okstra.util.errors import BadInput


@dataclass
class _Findings:
    rows: list[dict[str, str]] = field(default_factory=list)
    refusals: list[BadInput] = field(default_factory=list)

    def add(self, file: str, diagnostics: list[Diagnostic]) -> None:
        self.rows += [
            {
                "file": file,
                "code": found.code,
                "severity": found.severity,
                "pointer": found.pointer,
                "message": found.message,
            }
            for found in diagnostics
        ]

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        """Collect an error and go on, so that one bad input does not stop the others' linting."""
        try:
            yield
        except BadInput as refusal:
            self.refusals.append(refusal)


def _values(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> object:
    if any(value.startswith("--") for value in given):
        raise click.BadParameter("it is followed by another option, not by a value")
    return given


def _one_value(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str | None:
    _values(ctx, param, given)
    if len(given) > 1:
        raise click.BadParameter("give it only once")
    return given[0] if given else None


@click.command("lint", cls=Command)
@click.argument(
    "handoffs",
    cls=Argument,
    metavar="HANDOFF...",
    nargs=-1,
    required=True,
    help="The handoff files to check.",
)
@click.option(
    "--manifest",
    metavar="FILE",
    multiple=True,
    callback=_one_value,
    help="A manifest of what the work may read and write, and the checks that it must pass.",
)
@click.option(
    "--changed-paths-from",
    metavar="FILE",
    multiple=True,
    callback=_one_value,
    help="A file with a changed path on each line, or - for stdin.",
)
@click.option(
    "--changed-path",
    metavar="PATH",
    multiple=True,
    callback=_values,
    help="A path that the work changed. Repeatable.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print what is found. Default: text.",
)
@click.option("--quiet", is_flag=True, help="Print nothing on stdout.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
def command(
    handoffs: tuple[str, ...],
    manifest: str | None,
    changed_paths_from: str | None,
    changed_path: tuple[str, ...],
    output_format: str,
    quiet: bool,
    strict: bool,
) -> int:
    """Exits 1 if a file has an error, and 2 if an input cannot be used.

    Examples:
        okstra lint handoff.json
        okstra lint handoff.json --manifest manifest.json --strict
    """
    # Imported late, here and below: jsonschema is slow to load, and `--help` does not need it.
    from okstra.handoff.lint import lint_handoff

    findings, context = _Findings(), None
    valid_manifest = None if manifest is None else _read_manifest(manifest, findings)
    with findings.noting_refusal():
        changed = read_changed_paths(changed_paths_from, changed_path)
        context = LintContext(valid_manifest, changed) if valid_manifest else None
    for index, path in enumerate(handoffs):
        with findings.noting_refusal():
            label = f"handoff[{index}]"
            findings.add(label, lint_handoff(read_json(path, label, MAX_HANDOFF_BYTES), context))

    if not quiet and output_format == "json":
        terminal.emit(json.dumps(findings.rows))
    elif not quiet and findings.rows:
        terminal.emit("\n".join(map(_as_line, findings.rows)))
    for refusal in findings.refusals:
        terminal.say(f"okstra: {refusal}")
    if findings.refusals:
        return 2
    return int(any(strict or row["severity"] == "error" for row in findings.rows))


def _read_manifest(path: str, findings: _Findings) -> ValidDocument | None:
    from okstra.handoff.lint import manifest_faults

    with findings.noting_refusal():
        manifest: ValidDocument = read_json(path, "manifest", MAX_MANIFEST_BYTES)
        if not (faults := manifest_faults(manifest)):
            return manifest
        findings.add("manifest", faults)
    return None


def _as_line(row: dict[str, str]) -> str:
    # A key under `ext` may hold a line break or a terminal's control code.
    pointer = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in row["pointer"])
    return " ".join([row["file"], pointer or "/", row["code"], row["severity"], row["message"]])
