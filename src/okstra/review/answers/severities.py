"""Reads a finding's severity. The gate depends on it, so an unclear severity is never guessed."""

import json
import re
import unicodedata

from okstra.contracts.findings import SEVERITIES, Severity
from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json
from okstra.util.text import quoted

# Each is written in lower case, without its spaces and hyphens.
_SPELLINGS: dict[Severity, str] = {
    "critical": """
        critical crit blocker blocking showstopper fatal highest veryhigh p0 s0 s1 sev0 sev1
        치명 치명적 치명적임 심각 심각함 매우심각 매우높음 긴급 크리티컬 최상 🔴 🟥 🚨 ⛔ 🛑
    """,
    "high": """
        high hi major severe serious important error p1 s2 sev2
        높음 높은 높다 상 중요 중대 주요 오류 🟠 🟧
    """,
    "medium": """
        medium med mid moderate normal warning warn p2 s3 sev3
        중간 보통 중 경고 🟡 🟨 ⚠
    """,
    "low": """
        low lowest verylow minor trivial cosmetic negligible nit nitpick nonblocking suggestion
        note hint info information informational style p3 p4 s4 s5 sev4 sev5
        낮음 낮은 낮다 매우낮음 하 경미 경미함 사소 사소함 정보 참고 🟢 🟩 🔵 🟦 ⚪
    """,
}
_BY_SPELLING = {word: level for level, words in _SPELLINGS.items() for word in words.split()}
_LONGEST = 1_000

_WORD = re.compile(r"[^\W_]+|\?")
_LABEL = re.compile(r"\A[\W_]*(?:severity|priority|level|risk|심각도|우선순위)[*_ ]*[:=]")
_FILLERS = frozenset({"severity", "priority", "level", "risk", "impact", "issue", "심각도"})
_REMARK_BEGINS = re.compile(r"[(\[:;,\n\u2013—]|\s-+\s|\.\s")
# "Low (critical if exposed)" names a second level. "Low (not critical)" and "High (low effort)"
# do not: the word is denied, or describes the noun after it.
_LEVEL_IN_A_REMARK = re.compile(
    rf"(?<!not )(?<!not a )(?<!non-)\b(?:{'|'.join(SEVERITIES)}|blocker|p[0-4]|sev[0-5])\b"
    r"(?=[ -](?:severity|priority|risk|if|when|where|unless|once|because|since|depending|otherwise"
    r"|only|and|or|but|to|for|in|on|at|as|by|with|without|under|after|given)\b|(?![ -][a-z]))"
)
_TAG = re.compile(r"[\W_]*?(?:\[([^\]]{1,20})\]|((?:critical|high|medium|low|p\d)[*_]*):)", re.I)

_OTHER_KEYS = frozenset({"sev", "priority", "level", "criticality", "risklevel", "우선순위"})
_PROSE_KEYS = ("risk", "impact", "importance")
"""Keys that may hold a severity, but more often hold a sentence."""


def severity_of(finding: Json, where: str) -> Severity:
    """The severity that a finding states under any usual key, or `medium` if it states none."""
    fields = [
        ("".join(_words(key.casefold())), value)
        for key, value in finding.items()
        if value is not None and value != ""
    ]
    stated = [value for key, value in fields if key.removesuffix("level") in ("severity", "심각도")]
    stated = stated or [value for key, value in fields if key in _OTHER_KEYS or "severity" in key]
    if not stated:
        hints = [value for key, value in fields if key in _PROSE_KEYS] + _tag_of(finding)
        return min(filter(None, map(read_severity, hints)), key=SEVERITIES.index, default="medium")
    levels = set(map(read_severity, stated))
    if len(levels) == 1 and (level := levels.pop()):
        return level
    found = " and ".join(map(_shown, stated[:3]))
    raise InvalidAnswer(
        f'the "severity" of {where} is {found}, expected exactly one of {", ".join(SEVERITIES)}'
    )


def severity_in_version_1(finding: Json) -> Severity:
    """A stored run of workflow version 1 knows few spellings, and takes any other as `medium`."""
    word = str(finding.get("severity")).strip().lower()
    known = ("critical", "blocker", "high", "major", "low", "minor", "info", "nit")
    return _BY_SPELLING[word] if word in known else "medium"


def read_severity(value: object) -> Severity | None:
    """Return the severity that `value` names, or None if it is unknown or ambiguous.

    A bare number gives None, because its scale is not known.
    """
    if not isinstance(value, str) or len(value) > _LONGEST:
        return None
    text = _LABEL.sub("", unicodedata.normalize("NFKC", value).casefold())
    if not (first_word := _WORD.search(text)):
        return _sole({_BY_SPELLING[sign] for sign in text if sign in _BY_SPELLING})
    name, *remark = _REMARK_BEGINS.split(text[first_word.start() :], maxsplit=1)
    words = _words(name.replace("severity", "sev") if name[-1].isdigit() else name)
    words = [word for word in words if word not in _FILLERS]
    spellings = ["".join(words)] if "".join(words) in _BY_SPELLING else words
    others = _LEVEL_IN_A_REMARK.findall("".join(remark)) if spellings else []
    return _sole(set(map(_BY_SPELLING.get, [*spellings, *others])))


def _sole(levels: set[Severity | None]) -> Severity | None:
    return levels.pop() if len(levels) == 1 else None


def _words(text: str) -> list[str]:
    return _WORD.findall(text)


def _tag_of(finding: Json) -> list[str]:
    """Some models put the severity before the summary: "[P1] A retry charges twice"."""
    summary = finding.get("summary")
    tag = _TAG.match(summary[:100]) if isinstance(summary, str) else None
    return [tag[1] or tag[2]] if tag else []


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return quoted(value[:100]) if isinstance(value, str) else json.dumps(value)[:100]
