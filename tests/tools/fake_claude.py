"""Stands in for `claude -p`, with sessions and running totals as the real one has them.

A session is a file in $HOME/sessions, with one prompt on each line. The answer lists them. Words in
the newest prompt steer it, each only once in a job: HOLD waits for $HOME/go, MUTE does that before
the prompt is stored, CRASH dies before it reports, LIMIT is rate-limited, and EMPTY says nothing.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

HOME, WORKER = Path(os.environ["HOME"]), os.environ["OKSTRA_WORKER_ID"]
TOKENS, COST = 100, 0.25


def say(**event):
    print(json.dumps(event | {"session_id": session}), flush=True)


def is_asked_to(word):
    done = HOME / f"{WORKER}.{word}"
    if word not in prompt or done.exists():
        return False
    done.touch()
    return True


def hold():
    while not (HOME / "go").exists():
        time.sleep(0.02)


prompt, resumes = sys.stdin.read(), "--resume" in sys.argv
session = sys.argv[sys.argv.index("--resume") + 1] if resumes else str(uuid.uuid4())
stored = HOME / "sessions" / session
with (HOME / "calls.jsonl").open("a") as calls:
    call = {"worker": WORKER, "argv": sys.argv, "prompt": prompt, "env": os.environ.get("TOKEN")}
    calls.write(json.dumps(call) + "\n")
if resumes and not stored.exists():
    say(type="result", is_error=True, errors=[f"No conversation found with session ID: {session}"])
    sys.exit(1)
stored.parent.mkdir(exist_ok=True)
stored.touch()
say(type="system", subtype="init")
if is_asked_to("MUTE"):
    hold()
with stored.open("a") as file:
    file.write(json.dumps(prompt.partition("\n")[0]) + "\n")
say(type="stream_event", event={"type": "message_start"})
if is_asked_to("HOLD"):
    hold()
if is_asked_to("CRASH"):
    sys.exit(3)
heard = list(map(json.loads, stored.read_text().splitlines()))
spent = {
    "total_cost_usd": COST * len(heard),
    "usage": {"output_tokens": TOKENS},
    "modelUsage": {"m": {"outputTokens": TOKENS * len(heard)}},
}
if is_asked_to("LIMIT"):
    say(
        type="rate_limit_event",
        rate_limit_info={"status": "rejected", "resetsAt": int(time.time()) + 2},
    )
    say(type="result", is_error=True, api_error_status=429, result="Too many requests.", **spent)
    sys.exit(1)
say(type="result", result="" if is_asked_to("EMPTY") else " | ".join(heard), **spent)
