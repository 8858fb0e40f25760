"""The demo's stand-in for a coding agent: stand_in.py NAME, with the prompt on stdin.

It is no model, and understands nothing. It picks its answers from answers.toml by looking for
fixed words in the prompt and in the project's files.
"""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

ANSWERS = tomllib.loads(Path(__file__).with_name("answers.toml").read_text())


def analyse(prompt):
    """Report this stand-in's findings about the lines that the change adds."""
    if '"constraints"' in prompt:  # Only the prompt of a plan asks for these.
        return json.dumps(ANSWERS["planning"])
    added = "\n".join(re.findall(r"(?m)^ *\+.*", prompt))
    findings = [
        {key: found[key] for key in ("title", "summary", "severity")}
        | {"citations": [{key: found[key] for key in ("path", "line", "quote")}]}
        for found in ANSWERS["findings"]
        if sys.argv[1] in found["reported_by"] and found.get("trigger", found["quote"]) in added
    ]
    return json.dumps({"findings": findings})


def vote(prompt):
    items = re.findall(r"(?m)^### (F-\d+): (.*)", prompt)
    return "\n\n".join(f"### {item}\n{verdict_on(summary)}" for item, summary in items)


def verdict_on(summary):
    """Agree with a scripted finding as long as the code that it quotes is there."""
    found = next((found for found in ANSWERS["findings"] if found["summary"] in summary), None)
    if found is None:
        return "**Verdict**: UNVERIFIABLE\n**Explanation**: The stand-in has no script for this."
    if found["quote"] in Path(found["path"]).read_text():
        return f"**Verdict**: AGREE\n**Explanation**: The code has `{found['quote']}`."
    why = f"It is now `{found['fixed']}`." if "fixed" in found else "There is no such code."
    return f"**Verdict**: DISAGREE\n**Basis**: counter-evidence\n**Explanation**: {why}"


def implement(prompt):
    """Make each edit that the prompt asks for, and add its test. okstra chooses the folder."""
    edits = [found for found in ANSWERS["findings"] if found["summary"] in prompt]
    edits += [change for change in ANSWERS["changes"] if change["trigger"] in prompt]
    if not edits or not all("fixed" in edit for edit in edits):
        return json.dumps({"implementation": {"blocked": "The stand-in has no script for this."}})
    for edit in edits:
        path = Path(edit["path"])
        path.write_text(path.read_text().replace(edit["quote"], edit["fixed"]))
        Path(edit["test_path"]).write_text(edit["test"])
    return "Made the scripted edits, and added a test for each."


def plan(_prompt):
    draft = {"implementationPlanning": ANSWERS["plan"], "clarificationItems": [ANSWERS["question"]]}
    return json.dumps(draft)


def replan(_prompt):
    return json.dumps({"implementationPlanning": ANSWERS["plan"]})


def verify_plan(prompt):
    items = re.findall(r"(?m)^### (P-\S+):", prompt)
    verdict = "**Verdict**: AGREE\n**Note**: The stand-in always agrees."
    return "\n\n".join(f"### {item}\n{verdict}" for item in items)


def reply(prompt):
    for words, answer in ANSWERS["replies"].items():
        if words in prompt:
            return answer
    sys.exit("The stand-in has no script for this prompt.")


DUTIES = {
    "analysis": analyse,
    "review": analyse,
    "reverify": vote,
    "recheck": vote,
    "implement": implement,
    "plan": plan,
    "replan": replan,
    "plan-verify": verify_plan,
}

if __name__ == "__main__":
    print(DUTIES.get(os.environ["OKSTRA_DUTY"], reply)(sys.stdin.read()))
