"""Stands in for a model: scripted_model.py SCRIPT.json, with the prompt on stdin.

The script has an answer for each duty, or a list of them by attempt. For "reverify" it may instead
map words of a claim's summary to a verdict, or to a list of verdicts by round.
"""

import json
import os
import re
import sys
import time
from pathlib import Path


def nth(choices, number):
    return choices[min(number, len(choices)) - 1] if isinstance(choices, list) else choices


def votes(rules, prompt):
    is_second_round = "An earlier reviewer argued" in prompt
    for item, summary in re.findall(r"^### (F-\d+): (.*)$", prompt, re.MULTILINE):
        verdicts = next((rule for words, rule in rules.items() if words in summary), "AGREE")
        verdict, _, basis = nth(verdicts, 1 + is_second_round).partition(" ")
        yield f"### {item}\n**Verdict**: {verdict}\n**Basis**: {basis}\n**Explanation**: I saw.\n"


def main():
    script_path, prompt = Path(sys.argv[1]), sys.stdin.read()
    script = json.loads(script_path.read_text())
    duty = os.environ.get("OKSTRA_DUTY") or ("reverify" if "### F-001: " in prompt else "analysis")
    with (script_path.parent / "calls").open("a") as calls:
        calls.write(f"{os.environ.get('OKSTRA_WORKER_ID')}\n")
    while script.get("hold") == duty and not (script_path.parent / "go").exists():
        time.sleep(0.05)
    answer = nth(script.get(duty, {}), int(os.environ.get("OKSTRA_ATTEMPT", 1)))
    if answer is None:
        sys.exit("out of order")
    if isinstance(answer, dict):
        answer = "\n".join(votes(answer, prompt)) if duty == "reverify" else json.dumps(answer)
    print(answer)


main()
