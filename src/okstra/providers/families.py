"""Model families: who made a worker's model, and how many makers a set of workers has."""

import re
from collections.abc import Collection
from typing import Final, Protocol

UNKNOWN: Final = "unknown"

_MODELS = {
    "ai21": "jamba jurassic",
    "alibaba": "qwen qwq qvq codeqwen tongyi",
    "allenai": "olmo tulu",
    "amazon": "nova titan",
    "anthropic": "claude opus opusplan sonnet haiku",
    "baidu": "ernie",
    "bytedance": "doubao seed",
    "cohere": "command aya",
    "deepseek": "deepseek",
    "google": "gemini gemma codegemma palm",
    "ibm": "granite",
    "lg": "exaone",
    "meta": "llama codellama",
    "microsoft": "phi mai",
    "minimax": "minimax abab",
    "mistral": "mistral mixtral codestral devstral magistral ministral pixtral",
    "moonshot": "kimi moonshot",
    "naver": "hyperclova hyperclovax hcx",
    "nvidia": "nemotron",
    "openai": "gpt chatgpt codex",
    "perplexity": "sonar",
    "stepfun": "step",
    "tencent": "hunyuan",
    "upstage": "solar",
    "writer": "palmyra",
    "xai": "grok",
    "xiaomi": "mimo",
    "zhipu": "glm chatglm codegeex",
}
_BY_MODEL = {name: maker for maker, names in _MODELS.items() for name in names.split()}
_BY_COMPANY = {maker: maker for maker in _MODELS} | {
    "deepseekai": "deepseek",
    "metallama": "meta",
    "mistralai": "mistral",
    "moonshotai": "moonshot",
    "zai": "zhipu",
    "zaiorg": "zhipu",
    "zhipuai": "zhipu",
}
_EVERYDAY_WORDS = {"command", "nova", "palm", "seed", "solar", "sonar", "step", "titan"}
"""Model names that are ordinary words, and so count only at the start of a deployment's name."""
_HOSTS = {"alibaba", "amazon", "bytedance", "microsoft", "nvidia", "openai", "tencent"}
"""Makers that also serve others' models. `openai/` often means only a server with its API."""

_WORD = re.compile(r"o\d\b|[a-z]+")
_OPENAI_REASONER = re.compile(r"o\d")
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?([a-z0-9]+)\.[a-z]")


class FamilyMember(Protocol):
    """What counting families needs to know about a member of a roster."""

    @property
    def family(self) -> str | None: ...

    @property
    def is_analyser(self) -> bool: ...


def maker_of(model: str) -> str | None:
    """Return who made `model`, through whichever host it is named, or None if that is unclear."""
    *path, name = model.casefold().split("/")
    for position, word in enumerate(_WORD.findall(name)):
        if _OPENAI_REASONER.fullmatch(word):
            return "openai"
        if word in _BY_MODEL and not (position and word in _EVERYDAY_WORDS):
            return _BY_MODEL[word]
    if (bedrock := _BEDROCK_ID.match(name)) and bedrock[1] in _BY_COMPANY:
        return _BY_COMPANY[bedrock[1]]
    owner = _squeezed(path[-1]) if path else ""
    return None if owner in _HOSTS else _BY_COMPANY.get(owner) or _BY_MODEL.get(owner)


def usual_name(family: str) -> str:
    """Spell a family that a user has named as okstra does: "Claude" is "anthropic"."""
    name = _squeezed(family)
    return _BY_COMPANY.get(name) or _BY_MODEL.get(name) or family.casefold()


def count_families(workers: Collection[FamilyMember]) -> int:
    """Return the smallest number of families that these workers can belong to.

    One of unknown family might share any other model's maker, but it is no analyser.
    """
    families = {worker.family for worker in workers}
    if any(worker.family != UNKNOWN and not worker.is_analyser for worker in workers):
        families.discard(UNKNOWN)
    return len(families)


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
