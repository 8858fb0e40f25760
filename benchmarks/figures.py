"""Printing figures beside their targets, and keeping them for `--json`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

Samples = dict[str, list[float]]
"""For each candidate, one value a turn."""


@dataclass(frozen=True)
class Table:
    title: str
    unit: str
    samples: Samples


@dataclass(frozen=True)
class Verdict:
    measure: str
    values: list[float]
    target: str
    is_met: bool

    def __str__(self) -> str:
        outcome = "met" if self.is_met else "MISSED"
        return f"  {self.measure:<58}{_spread(self.values):<32}{self.target:<14}{outcome}"


@dataclass
class Figures:
    tables: list[Table] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


FIGURES = Figures()


def report(title: str, samples: Samples, unit: str, versus: str | None = None) -> None:
    FIGURES.tables.append(Table(title, unit, dict(samples)))  # `asdict` trips on a defaultdict.
    print(f"\n{title}")
    for name, values in samples.items():
        line = f"  {name:<44}{_spread(values, f' {unit}')}, n={len(values)}"
        if versus in samples and name != versus:
            times = statistics.median(ratios(values, samples[versus]))
            line = f"{line:<88}{times:.2f} x {versus}"
        print(line, flush=True)


def note(text: str) -> None:
    FIGURES.notes.append(text)
    print(f"  {text}", flush=True)


def at_most(limit: float, measure: str, values: list[float]) -> None:
    _judge(Verdict(measure, values, f"at most {limit:g}", statistics.median(values) <= limit))


def at_least(limit: float, measure: str, values: list[float]) -> None:
    _judge(Verdict(measure, values, f"at least {limit:g}", statistics.median(values) >= limit))


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    """Turn by turn, so that a slow minute falls on both sides."""
    return [this / that for this, that in zip(these, those, strict=False)]


def _judge(verdict: Verdict) -> None:
    FIGURES.verdicts.append(verdict)
    print(verdict, flush=True)


def _spread(values: Sequence[float], unit: str = "") -> str:
    return f"{statistics.median(values):9.2f}{unit} ({min(values):.2f} to {max(values):.2f})"
