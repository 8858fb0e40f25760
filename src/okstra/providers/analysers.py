"""The providers for ruff and bandit, the static analysers that review without an account.

Neither reads the project's own config.
"""

import json
from urllib.parse import quote

from okstra.contracts.config import ProviderDefinition
from okstra.providers.base import AgentOptions, Invocation, Notice
from okstra.providers.custom import CustomProvider, SarifDecoder
from okstra.util.document_size import MAX_SARIF_BYTES, check_analyser_output
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json, count_at, objects_at, parse_object, text_at

_LEVELS = {"HIGH": "error", "MEDIUM": "warning"}
_NOT_THE_PROJECTS = ["venv", "node_modules", "site-packages", "build", "dist"]
_PLAIN_PYTHON = {"PYTHONUTF8": "1", "PYTHONWARNINGS": "ignore"}
"""Variables that stop the user's locale from garbling paths, and warnings from ending bandit."""

# `--isolated` is needed because a project's config could set `fix = true`, or name an output file.
RUFF = [
    *("ruff", "check", "--isolated", "--no-cache", "--select", "S,B,F", "--output-format", "sarif"),
    *("--target-version", "py313", "."),
]
BANDIT = [
    *("bandit", "--quiet", "--ini", "/dev/null", "--format", "json", "--recursive", "."),
    *("--skip", "B703"),  # B703 repeats B308, on the same lines.
]


WHOLE_PROJECT = "whole-project"
"""The variant that skips no folder. A review's frozen copy holds only what git does not ignore."""


class Analyser(CustomProvider):
    """The provider for ruff, and the base class of any other built-in analyser."""

    suffixes: tuple[str, ...] = (".py", ".pyi", ".ipynb")
    _skip_usual = ("--extend-exclude", ",".join([*_NOT_THE_PROJECTS, ".?*"]))
    _skip_nothing: tuple[str, ...] = ("--no-respect-gitignore", "--exclude", ".git")

    def __init__(self, command: list[str]) -> None:
        # ruff's S rules are a port of bandit's, so their agreement is not independent.
        super().__init__(
            ProviderDefinition.model_construct(command=command, output="sarif", family="bandit")
        )

    def invocation(self, job: AgentOptions) -> Invocation:
        argv = super().invocation(AgentOptions(cwd=job.cwd)).argv
        skip = self._skip_nothing if job.variant == WHOLE_PROJECT else self._skip_usual
        return Invocation([*argv, *skip], env=_PLAIN_PYTHON, search_own_bin=True)


class Bandit(Analyser):
    """The provider for bandit.

    It converts bandit's JSON to SARIF, because bandit's own SARIF writer crashes on some calls that
    span lines.
    """

    suffixes = (".py", ".pyw")
    _skip_usual = ("--exclude", ",".join(f"*/{name}/*" for name in [*_NOT_THE_PROJECTS, ".*"]))
    _skip_nothing = ("--exclude", "*/.git/*")

    def decoder(self, model: str | None) -> SarifDecoder:
        return _BanditDecoder()


class _BanditDecoder(SarifDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._json = bytearray()

    def feed_stdout(self, data: bytes) -> list[Notice]:
        if data:
            self._json += data[: max(0, MAX_SARIF_BYTES + 1 - len(self._json))]
            return []
        try:
            check_analyser_output(self._json)
        except BadInput:
            # Keep the oversized output, so that it is refused for its size and not as broken JSON.
            self._report = self._json
            return []
        if "results" in (report := parse_object(self._json) or {}):
            return super().feed_stdout(json.dumps(_as_sarif(report)).encode())
        return []


def _as_sarif(report: Json) -> Json:
    issues = objects_at(report, "results")
    links = {text_at(issue, "test_id"): text_at(issue, "more_info") for issue in issues}
    failures = [
        {
            "level": "error",
            "message": {"text": text_at(error, "reason")},
            "locations": [_location(error)],
        }
        for error in objects_at(report, "errors")
    ]
    run = {
        "tool": {
            "driver": {
                "name": "Bandit",
                "rules": [{"id": id_, "helpUri": url} for id_, url in links.items()],
            }
        },
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": failures}],
        "results": [
            {
                "ruleId": text_at(issue, "test_id"),
                "level": _LEVELS.get(text_at(issue, "issue_severity"), "note"),
                "message": {"text": text_at(issue, "issue_text")},
                "locations": [_location(issue)],
            }
            for issue in issues
        ],
    }
    return {"version": "2.1.0", "runs": [run]}


def _location(issue: Json) -> Json:
    place: Json = {"artifactLocation": {"uri": quote(text_at(issue, "filename"))}}
    if line := count_at(issue, "line_number"):
        spanned = issue.get("line_range")
        lines = [line]
        if isinstance(spanned, list):
            lines += [number for number in spanned if type(number) is int]
        place["region"] = {"startLine": min(lines), "endLine": max(lines)}
    return {"physicalLocation": place}
