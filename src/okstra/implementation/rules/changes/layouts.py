"""Tells tests, fixtures and check configuration from product code, by common project layouts."""

import re
import sys
from collections.abc import Collection
from enum import StrEnum


class FileRole(StrEnum):
    """The role of a file in a project's checks. The value names that role in a sentence."""

    TEST = "the test"
    FIXTURE = "the fixture"
    SCRIPT = "the check script"
    CONFIG = "the check configuration"
    MANIFEST = "the manifest"
    """A file such as pyproject.toml, which configures the checks among much else."""
    BUILD = "the build file"
    """A file such as pom.xml, which most work changes. Few of its lines concern the checks."""


def _file_named(*names: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|/)(?:{'|'.join(names)})$", re.DOTALL)  # A name may hold a newline.


_CONFIG = _file_named(
    r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|\.coveragerc",
    r"(?:site|user)customize(?:\.py|/__init__\.py)|[^/]+\.pth|[^/]+-info/entry_points\.txt",
    r"\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?pylintrc|pyrightconfig\.json",
    r"(?:jest|vitest|vite|karma|playwright|cypress|ava|babel|eslint)\.(?:conf|config)\.[^/]+",
    r"(?:jest|vitest)\.(?:setup|workspace)\.\w+|setupTests\.\w+|tsconfig[^/]*\.json",
    r"\.(?:mocha|eslint|babel|nyc|npm|yarn)rc[^/]*|\.eslintignore|node_modules/.+",
    r"(?:GNUm|M|m)akefile|[^/]+\.mk|\.?[Jj]ustfile|Taskfile\.ya?ml|Rakefile|gradlew|mvnw",
    r"\.rspec|(?:spec|rails|test)_helper\.(?:rb|exs)|phpunit\.xml(?:\.dist)?|[^/]+\.runsettings",
    r"\.golangci\.\w+|\.cargo/config(?:\.toml)?|nextest\.toml|\.pre-commit-config\.yaml",
)
_MANIFEST = _file_named(r"pyproject\.toml|setup\.cfg|package\.json|composer\.json|deno\.jsonc?")
_BUILD = _file_named(
    r"setup\.py|Cargo\.toml|pom\.xml|(?:build|settings)\.gradle(?:\.kts)?|build\.sbt|mix\.exs",
    r"CMakeLists\.txt|meson\.build|BUILD(?:\.bazel)?|[^/]+\.[cf]sproj|Package\.swift",
)
_TEST_NAME = _file_named(
    r"test[^/]*\.py|tests?(?:[_-][^/]*)?\.\w+|[^/]+[._-](?:tests?|spec|cy|unittest)\.\w+",
    r"(?:Test[A-Z]\w*|\w+(?:Tests?|TestCase|Spec|[a-z]IT))\.(?:java|kt|scala|groovy|cs|php|swift)",
    r"[^/]+\.(?:bats|feature|t)",
)
_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:(?:\w+[_.-])?[Tt]ests?|\w+Tests?|__tests__|specs?|e2e|cypress|__mocks__)/"
)
_FIXTURE = re.compile(
    r"(?:^|/)(?:test[_-]?data|_*fixtures?_*|__snapshots__|goldens?|cassettes|expected)/"
    r"|\.(?:snap|golden|ambr|expected)$|\.(?:approved|verified|expected)\.\w+$"
    r"|(?:^|/)(?:expected|golden)(?:[_-][^/]*)?\.\w+$"
)
_PROSE = re.compile(r"(?:^|/)README[^/]*$|(?:^|/)(?:docs?|specs?)/.*\.(?:md|rst|adoc)$")
_CODE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|groovy|cs|php|swift|c|cc|cpp|exs?|dart|lua|pl|t"
    r"|sh|bash|bats)$"
)
_RUNNER = _file_named(r"(?:_?pytest|unittest|doctest|pluggy|nose2?)(?:\.pyc?|/__\w+__\.py)")
_TOP_MODULE = re.compile(r"(\w+)(?:\.py|/__init__\.py)")


def role_of(path: str, scripts: Collection[str]) -> FileRole | None:
    """Return a file's role in the checks, or None for product code and any other file."""
    for pattern, role in (
        (_CONFIG, FileRole.CONFIG),
        (_MANIFEST, FileRole.MANIFEST),
        (_BUILD, FileRole.BUILD),
    ):
        if pattern.search(path):
            return role
    if _FIXTURE.search(path):
        return FileRole.FIXTURE
    if _is_among_tests(path) and _CODE.search(path):
        return FileRole.TEST
    if path in scripts:
        return FileRole.SCRIPT
    return FileRole.FIXTURE if _is_among_tests(path) else None


def _is_among_tests(path: str) -> bool:
    return bool(_TEST_NAME.search(path) or _TEST_FOLDER.search(path)) and not _PROSE.search(path)


def shadows_a_runner(path: str) -> bool:
    return bool(_RUNNER.search(path))


def shadows_the_standard_library(path: str) -> bool:
    """Whether the file hides a standard module, as `python -m` looks in the project first."""
    module = _TOP_MODULE.fullmatch(path)
    return module is not None and module[1] in sys.stdlib_module_names - {"test"}
