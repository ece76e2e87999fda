"""An ACP agent that does no work: it notes when each prompt arrived, in the file that its argument names."""

import json
import sys
import time

RESULTS = {
    "initialize": {"protocolVersion": 1},
    "session/new": {"sessionId": "stopwatch"},
    "session/prompt": {"stopReason": "end_turn"},
}

if __name__ == "__main__":
    with open(sys.argv[1], "w", buffering=1) as report:
        for line in sys.stdin:
            arrived, request = time.monotonic(), json.loads(line)
            if request["method"] == "session/prompt":
                print(json.dumps([arrived, request["params"]["prompt"][-1]["text"]]), file=report)
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}),
                flush=True,
            )
