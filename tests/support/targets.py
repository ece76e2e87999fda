"""Notification targets of a test's own: a webhook on loopback, and a command that keeps its input."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook:
    """A server for Apprise's `json://`. It answers with `status`, and keeps what it took in `taken`."""

    def __init__(self):
        self.status, self.taken, self.tries = 200, [], 0
        self.secret = secrets.token_hex(8)
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                document, status = (
                    json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                    hook.status,
                )
                hook.taken += [document] * (status == 200)
                hook.tries += 1
                self.send_response(status)
                self.end_headers()
                self.wfile.write(self.path.encode())  # as a server may echo its secret

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/{self.secret}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Recorder:
    """A `command` that appends each notification to a file."""

    def __init__(self, path):
        path.touch()
        self._path, self.command = path, ["sh", "-c", 'cat >> "$0"', str(path)]

    @property
    def taken(self):
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]

    @property
    def concerns(self):
        return [each for notification in self.taken for each in notification["concerns"]]
