"""What okstra knows about ruff's and bandit's rules, beyond what their SARIF says."""

import ast
import re
import warnings

from okstra.contracts.findings import ReportedFinding, Severity

# ruff calls every result an error. These are the rules that deserve more than "low".
_RUFF_SEVERITIES: dict[Severity, re.Pattern[str]] = {
    "high": re.compile(r"F(50\d|52[1-5]|63[34]|70[1-7]|82[123])|S(201|501|602|605|701)|B0(02|16)"),
    "medium": re.compile(
        r"F(402|60[12]|63[12]|811|901)|B0(03|05|06|12|15|19|20|23|25|29|30|31|35)"
        r"|S(10[2348]|113|202|30\d|31[02-9]|32\d|50[2-9]|60[148]|61\d|70[24])"
    ),
}
_TEST_FILE = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$")
_STAR_IMPORT = re.compile(r"\bimport\s*\*")
_NORMAL_IN_TESTS = re.compile(r"bandit/B(10[15678]|311)")


def canonical_rule(tool: str, rule_id: str) -> str:
    """Return one name for a rule in both tools: ruff's S602 is a port of bandit's B602."""
    if tool == "ruff" and re.fullmatch(r"S\d+", rule_id):
        return f"bandit/B{rule_id[1:]}"
    return f"{tool}/{rule_id}"


def usual_severity(tool: str, rule_id: str, message: str) -> Severity | None:
    """Return okstra's own severity for a rule, or None if the tool's level can be trusted."""
    if tool != "ruff":
        return None
    matching = (level for level, rules in _RUFF_SEVERITIES.items() if rules.fullmatch(rule_id))
    return "low" if "seems safe" in message else next(matching, "low")


def is_noise(finding: ReportedFinding) -> bool:
    """Whether the finding is normal in a test: an assert, dummy password, temp path or `random`."""
    is_in_test = any(_TEST_FILE.search(citation.path) for citation in finding.citations)
    return is_in_test and bool(_NORMAL_IN_TESTS.fullmatch(finding.rule or ""))


def undefined_name(finding: ReportedFinding) -> str | None:
    """Return the name that ruff reports as undefined, or None for any other finding."""
    is_undefined = finding.rule in ("ruff/F821", "ruff/F822", "ruff/F823")
    return finding.summary.partition("`")[2].partition("`")[0] if is_undefined else None


def was_unbound_by(deleted: str, name: str, old_source: bytes) -> bool:
    """Whether the deleted lines may have been what defined `name` in the old file."""
    if _STAR_IMPORT.search(deleted):
        return True
    if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", deleted):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as for "\d" in the user's code.
            return any(name in _bound_by(node) for node in ast.walk(ast.parse(old_source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True  # It may be newer Python than ours, so the finding stands.


def _bound_by(node: ast.AST) -> list[object]:
    match node:
        case ast.Name(ctx=ast.Store()):
            return [node.id]
        case ast.alias():
            return [node.asname or node.name.partition(".")[0]]
        case ast.arg():
            return [node.arg]
    # Functions, classes, `except ... as`, and the captures of a `match`.
    return [getattr(node, "name", None), getattr(node, "rest", None)]
