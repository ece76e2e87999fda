"""An ACP agent that does no work: a prompt with `do-ask` asks for permission, and one with `do-fail` fails.

It notes the time of each step in the file that its argument names.
"""

import json
import sys
import time

RESULTS = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "troubled"}}
OPTIONS = [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}]


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(step: str, text: str = "") -> None:
    with open(sys.argv[1], "a") as report:
        print(json.dumps([step, time.monotonic(), text]), file=report)


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] != "session/prompt":
            send(id=request["id"], result=RESULTS[request["method"]])
            continue
        text = request["params"]["prompt"][-1]["text"]
        if "do-fail" in text:
            note("failed", text)
            send(id=request["id"], error={"code": 429, "message": "Rate limit exceeded."})
            continue
        if "do-ask" in text:
            note("asked", text)
            asked = {"sessionId": "troubled", "toolCall": {"title": "touch file"}, "options": OPTIONS}
            send(id=f"ask-{request['id']}", method="session/request_permission", params=asked)
            sys.stdin.readline()
            note("answered")
        send(id=request["id"], result={"stopReason": "end_turn"})
