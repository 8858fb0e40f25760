"""The manual's page of the keys of jobs files and config files.

A field's `description` says what it takes, in the words that an error uses after "expected". Its
docstring says what it means.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from okstra.cli.reference.markdown import page, table
from okstra.contracts import config, isolation, jobs, mcp_servers

_INTRODUCTION = """\
This page lists every key of a [jobs file](#jobs-files) and of a [config file](#config-files).
In both, an unknown key is an error, and `null` means "not given"."""

_JOBS_FILES = """\
## Jobs files

`okstra dispatch` takes a batch, or a bare list of jobs.
[Jobs files](jobs.md) has the formats and an example."""

_CONFIG_FILES = """\
## Config files

Your own config is `$OKSTRA_HOME/config.json`, which is `~/.okstra/config.json` by default.
A project's is `.okstra/project.json`. Both are optional, and they take the same keys.
The schema is [`schemas/config.schema.json`](../../schemas/config.schema.json)."""

MODELS: dict[str, dict[str, type[BaseModel]]] = {
    _JOBS_FILES: {
        "A job": jobs.Job,
        "A batch": jobs.Batch,
        "forEach": jobs.ForEach,
        "A budget": jobs.Budget,
        "An MCP server": mcp_servers.McpServer,
    },
    _CONFIG_FILES: {
        "The top level": config.Config,
        "A provider": config.ProviderDefinition,
        "A price": config.Price,
        "Worktree set-up": isolation.WorktreeSetup,
        "A role's models": config.RoleRouting,
        "A choice of model": config.ModelChoice,
        "An entry of the catalog": config.CatalogEntry,
    },
}


def render_page() -> str:
    blocks = [_INTRODUCTION]
    for opening, models in MODELS.items():
        blocks.append(opening)
        for heading, model in models.items():
            keys = table(["Key", "Takes", "Default", "Meaning"], _rows(model))
            blocks += [f"### {heading}", inspect.getdoc(model) or "", keys]
    return page("Keys", "the models in src/okstra/contracts", blocks)


def _rows(model: type[BaseModel]) -> Iterator[list[str]]:
    """Yield a row for each key, the required ones first."""
    meanings = _field_docstrings(model)
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    for name, field in fields:
        if not (field.description and name in meanings):
            raise ValueError(f"{model.__name__}.{name} needs a description and a docstring")
        takes = field.description.replace("*", r"\*")
        yield [f"`{field.alias}`", takes, _default(field), meanings[name]]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    return (
        "" if field.default is None or field.default_factory else f"`{json.dumps(field.default)}`"
    )


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Read them from the source, as pydantic keeps none for a field that has a description."""
    docstrings = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings
