"""Stands in for an ACP agent: acp_agent.py. The last word of the prompt says how it behaves.

It appends each message that it is sent to `acp.jsonl` in its folder.
"""

import json
import os
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open("acp.jsonl", "a") as log:
        log.write(line)
    return json.loads(line)


def update(kind, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def answer(word):
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
    if word == "wait":
        with open("agent.pid", "w") as file:
            print(os.getpid(), file=file)
        assert receive()["method"] == "session/cancel"
        return {"stopReason": "cancelled", "usage": usage}
    if word == "write":
        say("Let me write it.")
        call = {"toolCallId": "1", "kind": "edit", "locations": [{"path": "out.txt"}]}
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        params = {"sessionId": "s1", "toolCall": call, "options": options}
        send(id=0, method="session/request_permission", params=params)
        word = receive()["result"]["outcome"]["optionId"]
    say(word)
    return {"stopReason": "end_turn", "usage": usage}


while True:
    request = receive()
    match request["method"]:
        case "initialize":
            result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
        case "session/new":
            result = {"sessionId": "s1"}
        case "session/load":
            say("An earlier answer.")
            result = {}
        case "session/prompt":
            result = answer(request["params"]["prompt"][0]["text"].split()[-1])
    send(id=request["id"], result=result)
