"""A three-worker, two-round `okstra run` with instant workers, against the core imports."""

import json

from figures import report
from harness import CORE, CORE_IMPORTS, OKSTRA, Scratch, in_turns

_VERDICTS = {"ann": "AGREE", "bob": "DISAGREE", "cy": "UNVERIFIABLE"}
"""ann's finding stays disputed, so that both rounds run."""


def okstra(place: Scratch) -> float:
    (place.path / "pay.py").write_text("charge(card)\n")
    citation = {"path": "pay.py", "line": 1, "quote": "charge(card)"}
    providers = {}
    for name, verdict in _VERDICTS.items():
        findings = [{"summary": "Charged twice", "citations": [citation]}] * (name == "ann")
        place.write_json(f"{name}.analysis", {"findings": findings})
        vote = f"### F-001\n**Verdict**: {verdict}\n**Explanation**: I looked.\n"
        (place.path / f"{name}.reverify").write_text(vote)
        providers[name] = {"command": f'cat "{name}.$OKSTRA_DUTY"'}
    place.write_json(".okstra/project.json", {"providers": providers})
    seconds = place.seconds([OKSTRA, "run", "Why?", "--workers", ",".join(providers)])
    [data] = place.path.glob(".okstra/tasks/**/*.data.json")
    if len(json.loads(data.read_text())["crossVerification"]["roundHistory"]) != 2:
        raise SystemExit("the run did not take two rounds")
    return seconds


def run(turns: int) -> None:
    candidates = {"okstra run": okstra, CORE: lambda place: place.seconds(CORE_IMPORTS)}
    samples = in_turns(candidates, turns)
    report("Three instant workers and two rounds", samples, "s", versus=CORE)
