"""A client of the console's live terminal, for the agent with the label `a`."""

import json
from contextlib import contextmanager

from websockets.sync.client import connect


class Viewer:
    def __init__(self, socket):
        self.socket, self.rows, self.clock = socket, {}, 0

    def send(self, **frame):
        self.socket.send(json.dumps(frame))

    def enter(self, line):
        self.send(keys=f"{line}\r", seen=self.clock)

    def sees(self, lines):
        """Read until the screen starts with these lines."""
        while [self.rows.get(y) for y in range(len(lines))] != lines:
            frame = json.loads(self.socket.recv(30))
            self.clock = frame["clock"]
            assert self.clock < 60, self.rows
            for y, row in frame["rows"].items():
                self.rows[int(y)] = "".join(span["text"] for span in row).rstrip()

    def refusal(self):
        return next(frame["error"]["code"] for frame in map(json.loads, self.socket) if "error" in frame)


@contextmanager
def viewing(hub, token, **options):
    with connect(f"{hub.url.replace('http', 'ws')}/v1/agents/a/screen", proxy=None, **options) as socket:
        viewer = Viewer(socket)
        viewer.send(token=token, columns=60, rows=20)
        yield viewer
