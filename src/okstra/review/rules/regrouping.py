"""Splits and joins groups when voters say that one holds two defects, or repeats another."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import Field

from okstra.contracts.base import Model
from okstra.review.rules.summary_tokens import read_wording

_START = r"^[ \t*_`-]*+"
_SPLIT = re.compile(_START + r"SPLIT\W++(F-\d++)\W++(?:wording )?(\d{1,3})\b", re.M | re.I)
_REPEAT = re.compile(_START + r"REPEATS?\W++(F-\d++)\W++(F-\d++)", re.M | re.I)


class Remarks(Model):
    """What one voter said about the grouping."""

    splits: list[tuple[str, int]] = Field(default_factory=list)
    """Pairs of a group's id and the number of its wording that describes a different defect."""
    repeats: list[tuple[str, str]] = Field(default_factory=list)
    """Pairs of ids of groups that describe the same defect."""


def read_remarks(answer: str) -> Remarks:
    return Remarks(
        splits=[(group.upper(), int(number)) for group, number in _SPLIT.findall(answer)],
        repeats=[(one.upper(), other.upper()) for one, other in _REPEAT.findall(answer)],
    )


def regroup(
    summaries: Mapping[str, Sequence[str]], voters: Sequence[Remarks]
) -> list[list[tuple[str, int]]]:
    """The new groups, whose members are each an old group and a position in it.

    `summaries` has each group's claims. One voter can split a group, since a missed merge only
    costs a vote. It takes most of them to join two, since a wrong merge fakes a consensus.
    """
    groups = {name: [(name, at) for at in range(len(said))] for name, said in summaries.items()}
    split_off, were_split = [], set()
    for name, number in sorted({split for voter in voters for split in voter.splits}):
        wordings = list(dict.fromkeys(summaries.get(name, ())))
        if 1 <= number <= len(wordings):
            leaving = [m for m in groups[name] if summaries[name][m[1]] == wordings[number - 1]]
            if len(leaving) < len(groups[name]):
                groups[name] = [member for member in groups[name] if member not in leaving]
                split_off.append(leaving)
                were_split.add(name)
    home = {name: name for name in groups if name not in were_split}
    for pair in _agreed_repeats(voters):
        if set(pair) <= home.keys() and home[pair[0]] != home[pair[1]]:
            kept, joined = (name for name in list(groups) if name in map(home.get, pair))
            groups[kept] += groups.pop(joined)
            home = {name: kept if at == joined else at for name, at in home.items()}
    return [*groups.values(), *split_off]


def share_said_by(headline: str, summary: str) -> float:
    """How much of `summary` the `headline` says too, from 0 to 1."""
    said, terms = read_wording(headline).terms, read_wording(summary).terms
    return len(terms & said) / len(terms) if terms else 1


def _agreed_repeats(voters: Sequence[Remarks]) -> list[tuple[str, ...]]:
    said = Counter(pair for voter in voters for pair in {tuple(sorted(p)) for p in voter.repeats})
    return sorted(pair for pair, count in said.items() if count > len(voters) / 2)
