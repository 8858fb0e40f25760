"""ruff and bandit: the roster when there is no account. Neither reads the project's own config."""

from okstra.contracts.config import ProviderDefinition
from okstra.contracts.jobs import Access
from okstra.providers.base import Invocation
from okstra.providers.custom import CustomProvider

_NOT_THE_PROJECTS = ["venv", "node_modules", "site-packages", "build", "dist"]

# A project's config could set `fix = true`, or name an output file.
RUFF = [
    *("ruff", "check", "--isolated", "--no-cache", "--select", "S,B,F", "--output-format", "sarif"),
    *("--target-version", "py313", "--extend-exclude", ",".join([*_NOT_THE_PROJECTS, ".?*"]), "."),
]
BANDIT = [
    *("bandit", "--quiet", "--ini", "/dev/null", "--format", "sarif", "--recursive", "."),
    *("--exclude", ",".join(f"*/{name}/*" for name in [*_NOT_THE_PROJECTS, ".*"])),
]


class Analyser(CustomProvider):
    def __init__(self, command: list[str]) -> None:
        # ruff's S rules are a port of bandit's, so their agreement is not independent.
        super().__init__(
            ProviderDefinition.model_construct(command=command, output="sarif", family="bandit")
        )

    def invocation(self, *, model: str | None, access: Access, cwd: str) -> Invocation:
        argv = super().invocation(model=None, access=access, cwd=cwd).argv
        return Invocation(argv, may_be_an_extra=True)
