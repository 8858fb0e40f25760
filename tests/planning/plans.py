"""Plans for scripted planners to answer with."""

TASK = "Stop charging checkout twice."
VAGUE, RISKY = "Make it better somehow", "Refund every doubled charge"


def stage(number, *actions, after=(), write=("shop/checkout.py",), checks=("true",), **keys):
    return {
        "stage": number,
        "title": f"Part {number}",
        "dependsOn": list(after),
        "writePaths": list(write),
        "steps": [{"action": action} for action in actions],
        "checks": list(checks),
        **keys,
    }


def plan_of(*stages, **keys):
    covered_by = "Stages " + ", ".join(str(each["stage"]) for each in stages)
    return {
        "optionCandidates": [
            {"name": "One key", "summary": "Send one key with each try."},
            {"name": "No retry", "summary": "Try only once."},
        ],
        "tradeoffMatrix": [
            {"option": "One key", "gains": "It still retries.", "costs": "More code."},
            {"option": "No retry", "gains": "Less code.", "costs": "Lost sales."},
        ],
        "recommendedOption": {"name": "One key", "rationale": "It loses no sale."},
        "stages": list(stages),
        "validationChecklist": [{"check": "Charge with a timeout", "expected": "One charge"}],
        "rollback": [{"trigger": "Charges fail", "action": "Revert the commit"}],
        "requirementCoverage": [
            {
                "id": "R-001",
                "source": "brief:Task",
                "requirement": "A cart is charged once.",
                "coveredBy": covered_by,
                "status": "covered",
            }
        ],
        **keys,
    }


def with_steps(*actions, **keys):
    return plan_of(stage(1, *actions), **keys)


SOUND = with_steps("Make one key for a cart", "Send the key with each try")
STORY = {
    "plan": with_steps(VAGUE, "Send the key with each try", RISKY),
    "plan-repair": with_steps("Make one key for a cart", "Send the key with each try", RISKY),
    "replan": SOUND,
    "plan-verify": {VAGUE: "DISAGREE(b) planner-fixable", RISKY: "DISAGREE(e) needs-user-input"},
}
"""One step that the planner can mend, and one that only the user can decide."""
