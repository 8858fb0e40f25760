"""The stage graph as a Mermaid flowchart."""

import re
from collections.abc import Mapping

from okstra.render.graph.layers import StageGraph
from okstra.render.i18n import Words
from okstra.util.text import one_line

LONGEST_LABEL = 60

# Mermaid takes "direction TB" for a statement even inside quotes.
_UNSAFE = re.compile(r"[^\w ,.·…-]|_|(?<=direction) ")


def flowchart(graph: StageGraph, words: Words, statuses: Mapping[int, str] | None = None) -> str:
    lines = []
    for number, stage in graph.stages.items():
        title = one_line(stage.title, LONGEST_LABEL) if stage else words("plan.no-such-stage")
        label = f"{words('plan.stage', stage=number)} · {title}"
        if statuses and number in statuses:
            label += f" · {words(f'stage-status.{statuses[number]}')}"
        lines.append(f'S{number}["{_UNSAFE.sub(_entity, label)}"]')
    for source, target in graph.edges():
        arrow = "-.->" if graph.closes_cycle(source, target) else "-->"
        lines.append(f"S{source} {arrow} S{target}")
    return "\n  ".join(["```mermaid\nflowchart TD", *lines]) + "\n```"


def _entity(match: re.Match[str]) -> str:
    return f"#{ord(match[0])};"
