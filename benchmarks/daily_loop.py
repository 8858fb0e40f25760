"""`show`, `diff` and `dismiss` against `status`, after a review of twelve findings and a change."""

import json
import subprocess

from figures import at_most, ratios, report
from harness import OKSTRA, Scratch, scratch

FINDINGS = 12
WORKERS = ("ann", "bob", "cy")
CODE = [f"charge_{number}(card, total)" for number in range(10 * FINDINGS)]
EVIDENCE = "The gateway accepts the payment and then times out, so the loop pays again. " * 8


def _finding(number: int) -> dict[str, object]:
    line, code = 10 * number + 1, CODE[10 * number]
    return {
        "summary": f"`charge_{10 * number}` is retried without an idempotency key",
        "severity": "high",
        "evidence": EVIDENCE,
        "citations": [{"path": "pay.py", "line": line, "quote": code}],
        "suggestion": {"line": line, "original": code, "replacement": f"once({code})"},
    }


def _review_and_implement(place: Scratch) -> str:
    """Return the id of the implementation's run. The agents are shell commands."""
    answer = json.dumps({"findings": [_finding(number) for number in range(FINDINGS)]})
    (place.path / "home/answer.json").write_text(answer)
    providers = {name: {"command": ["sh", "-c", "cat ~/answer.json"]} for name in WORKERS}
    providers["ed"] = {"command": ["sh", "-c", "echo fixed >> pay.py; echo Done."]}
    (place.path / "home/.okstra").mkdir()
    place.write_json("home/.okstra/config.json", {"providers": providers})
    (place.path / ".gitignore").write_text("/home\n/.okstra\n")
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com")
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *arguments], cwd=place.path, env=place.env, check=True)
    change = ("implement", "Fix it.", "--executor", "ed", "--check", "grep fixed pay.py")
    receipt = place.okstra_json(*change, "--review", "never", "--no-canary")
    (place.path / "pay.py").write_text("\n".join(CODE) + "\n")
    place.okstra_json("review", "--workers", ",".join(WORKERS))
    return str(receipt["runId"])


def run(turns: int) -> None:
    with scratch() as place:
        receipt = _review_and_implement(place)
        dismiss = ["dismiss", "F-012", "--reason", "It is the tip"]
        # Each is compared with the status of the run that it reads.
        pairs = {
            "show": (["show"], "status"),
            "show F-001": (["show", "F-001"], "status"),
            "dismiss": (dismiss, "status"),
            "show, a receipt": (["show", receipt], "status, a receipt"),
            "diff": (["diff"], "status, a receipt"),
        }
        commands = {"status": ["status"], "status, a receipt": ["status", receipt]}
        commands |= {name: arguments for name, (arguments, _) in pairs.items()}
        samples: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(turns):
            for name, arguments in commands.items():
                samples[name].append(1000 * place.seconds([OKSTRA, *arguments]))
                if arguments is dismiss:
                    (place.path / ".okstra/dismissed.json").unlink()
    report("The daily loop's short commands", samples, "ms")
    for name, (_, unit) in pairs.items():
        at_most(1, f"{name}: to {unit}", ratios(samples[name], samples[unit]))
