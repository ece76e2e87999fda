"""A scripted ACP agent. In one long turn it asks for permission again and again, and notes each answer."""

import json
import os
import sys
import time

from journal import HUSH, Journal

_OPTIONS = [
    {"optionId": "allowed", "name": "Allow", "kind": "allow_once"},
    {"optionId": "denied", "name": "Deny", "kind": "reject_once"},
]


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(journal, number):
    """The operator answers a request of the kind `execute` only after a notification."""
    title = f"{journal.name} {number}"
    call = {"toolCallId": title, "title": title, "kind": "read" if number % 25 else "execute"}
    params = {"sessionId": "s", "toolCall": call, "options": _OPTIONS}
    write(id=title, method="session/request_permission", params=params)


def main(folder):
    journal, asked, turn = Journal(folder, os.environ["RUNBUS_AGENT"]), 0, None
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            journal.write("answered", message["id"], message["result"]["outcome"].get("optionId"))
            time.sleep(2)
        elif message["method"] == "session/prompt":
            turn = message["id"]
        else:
            write(id=message["id"], result={"protocolVersion": 1, "sessionId": "s"})
            continue
        if journal.told(HUSH):
            write(id=turn, result={"stopReason": "end_turn"})
            journal.write("hushed")
        else:
            ask(journal, asked)
            asked += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
