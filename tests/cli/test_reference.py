"""The generated pages of the manual, and the links into and out of them."""

import re
from typing import get_args

import pytest
from pydantic import BaseModel

from okstra.cli.reference import commands, keys
from okstra.contracts.config import Config
from okstra.contracts.jobs import Batch, JobDefaults
from tests.support import REPOSITORY

REFERENCE = REPOSITORY / "docs/reference"


@pytest.mark.parametrize(("name", "generator"), [("commands.md", commands), ("keys.md", keys)])
def test_a_generated_page_is_current(name, generator):
    is_current = (REFERENCE / name).read_text("utf-8") == generator.render_page()

    assert is_current, "run `make docs`"


def models_within(annotation):
    parts = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        parts = [field.annotation for field in annotation.model_fields.values()]
    for part in parts:
        yield from models_within(part)


def test_every_object_that_a_file_may_hold_has_a_table():
    listed = {model for models in keys.MODELS.values() for model in models.values()}

    assert set(models_within(Batch | Config)) == listed | {JobDefaults}


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_into_or_out_of_the_generated_pages_works():
    generated = {REFERENCE / "commands.md", REFERENCE / "keys.md"}
    broken = []
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = (page.parent / path).resolve() if path else page
            if generated & {page, target} and not (
                target.exists() and (not anchor or anchor in anchors_of(target))
            ):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []
