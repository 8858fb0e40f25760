"""The translation of a report, and the codes that name a language."""

import re
from typing import Annotated, Final

from pydantic import Field

from okstra.contracts.fields import UserModel
from okstra.contracts.findings import Language

TRANSLATOR_DUTY: Final = "translate"
EXPECTED_CODE: Final = "a language code such as ja, de, pt-BR or zh-Hant"

_CODE = re.compile(
    r"(?P<language>[a-z]{2,3})(?:-(?P<script>[a-z]{4}))?(?:-(?P<region>[a-z]{2}|[0-9]{3}))?"
    r"(?:-(?P<variant>[a-z0-9]{5,8}|[0-9][a-z0-9]{3}))?",
    re.ASCII | re.IGNORECASE,
)
_RIGHT_TO_LEFT_SCRIPTS = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}
_RIGHT_TO_LEFT_LANGUAGES = {
    *("ar", "ara", "arz", "ckb", "dv", "fa", "fas", "he", "heb", "iw", "ks", "nqo"),
    *("pnb", "prs", "ps", "sd", "syr", "ug", "ur", "urd", "yi"),
}

LanguageCode = Annotated[str, Field(pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}$")]


class Translation(UserModel):
    """A report's prose and fixed strings in another language. The report's own data is unchanged.

    It only changes what a reader sees, and nothing that decides or matches may read it.
    """

    language: LanguageCode
    passages: dict[str, str]
    """Each translation that passed its check, by its original text."""
    untranslated: int = 0
    """How many passages have none, so that their original text stands."""
    fault: str | None = None
    """Why the first of those has none."""


def standard_code(typed: str) -> str | None:
    """A code in the spelling of BCP 47, as `zh-CN` for `zh_cn`. None if it is ill-formed."""
    if not (match := _CODE.fullmatch(typed.replace("_", "-"))):
        return None
    language, script, region, variant = match.groups("")
    parts = (language.lower(), script.title(), region.upper(), variant.lower())
    return "-".join(filter(None, parts))


def working_language(code: str) -> Language:
    """The language in which the workers and okstra write, before any translation."""
    return "ko" if code.partition("-")[0] == "ko" else "en"


def needs_translator(code: str) -> bool:
    return code.partition("-")[0] != working_language(code)


def is_right_to_left(code: str) -> bool:
    language, *rest = code.split("-")
    if rest and len(rest[0]) == 4 and rest[0].isalpha():
        return rest[0] in _RIGHT_TO_LEFT_SCRIPTS
    return language in _RIGHT_TO_LEFT_LANGUAGES
