"""Stands in for a model: scripted_model.py SCRIPT.json, with the prompt on stdin.

The script has an answer for each duty, or a list of them by attempt. For "reverify" it may instead
map words of a claim's summary to a verdict, or to a list of verdicts by round. For "plan-verify" it
maps words of an item to a verdict and its fixability. For "translate" it maps words to what they
become, and each passage is put between « and ».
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
        vote, _, why = nth(verdicts, 1 + is_second_round).partition(": ")
        verdict, _, basis = vote.partition(" ")
        yield f"### {item}\n**Verdict**: {verdict}\n**Basis**: {basis}"
        yield f"**Explanation**: {why or 'I saw.'}\n"


def plan_votes(rules, prompt):
    for item, text in re.findall(r"^### (P-\S+): (.*?)(?=^#|\Z)", prompt, re.MULTILINE | re.DOTALL):
        rule = next((rule for words, rule in rules.items() if words in text), "AGREE")
        verdict, _, fixability = rule.partition(" ")
        yield f"### {item}\n**Verdict**: {verdict}"
        yield f"**Fixability**: {fixability}" if fixability else ""
        yield "**Note**: I tried an empty cart.\n**Explanation**: I saw.\n"


def translations(rules, prompt):
    passages = json.loads(re.search(r"^```json\n(.*?)^```", prompt, re.MULTILINE | re.DOTALL)[1])
    is_second_round = "An earlier translation" in prompt
    for words, rule in rules.items():
        new = nth(rule, 1 + is_second_round)
        passages = {number: text.replace(words, new) for number, text in passages.items()}
    yield json.dumps({number: f"«{text}»" for number, text in passages.items()})


def duty_of(prompt):
    """Behind a mock server, only the prompt tells."""
    marks = {
        "translate": "Translate the passages below",
        "plan": "Write an implementation plan",
        "plan-repair": "Verifiers found defects",
        "replan": "The user has answered questions about",
        "plan-verify": "\n### P-",
        "reverify": "### F-001: ",
        "compare": "\n## Pair 1, ",
    }
    return next((duty for duty, mark in marks.items() if mark in prompt), "analysis")


class Call:
    """One call of a model. Making it adds the caller to the file of calls."""

    def __init__(self, script_path, prompt, env):
        self.home, self.prompt = Path(script_path).parent, prompt
        self.script = json.loads(Path(script_path).read_text())
        self.duty = env.get("OKSTRA_DUTY") or duty_of(prompt)
        self.attempt = int(env.get("OKSTRA_ATTEMPT", 1))
        with (self.home / "calls").open("a") as calls:
            calls.write(f"{env.get('OKSTRA_WORKER_ID')}\n")

    def is_held(self):
        return self.script.get("hold") == self.duty and not (self.home / "go").exists()

    def ending(self):
        """The exit code, and what the model prints."""
        answer = nth(self.script.get(self.duty, {}), self.attempt)
        if answer is None:
            return 1, "out of order\n"
        if isinstance(answer, dict):
            writers = {"reverify": votes, "plan-verify": plan_votes, "translate": translations}
            write = writers.get(self.duty)
            answer = "\n".join(write(answer, self.prompt)) if write else json.dumps(answer)
        return 0, answer + "\n"


if __name__ == "__main__":
    call = Call(sys.argv[1], sys.stdin.read(), os.environ)
    while call.is_held():
        time.sleep(0.05)
    code, output = call.ending()
    (sys.stderr if code else sys.stdout).write(output)
    sys.exit(code)
