"""Other ActivityPub programs, as tests/federation/install put them in .tools/. They run only offline."""

import json
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from .offline import is_offline
from .programs import ROOT, missing, need
from .sshd import free_port
from .waiting import until

_INSTALLED = ROOT / ".tools" / "peers"


class _Server:
    """A program that serves `url` for the length of a `with`, given nothing but `env` and a fresh HOME."""

    def __init__(self, folder):
        pins = _INSTALLED / "pins.txt"
        if not (pins.exists() and pins.read_text() == (ROOT / "tests/federation/pins.txt").read_text()):
            missing("the peers are not installed at their pinned versions: run tests/federation/install")
        assert is_offline()
        self.home = Path(folder)
        self.home.mkdir(parents=True)
        self.port = free_port()
        self.authority = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.authority}"
        self.env = {"HOME": str(self.home), "LANG": "C.UTF-8"}

    def __enter__(self):
        with open(self.home / "server.log", "w") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        until(self._is_up, 60)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, self.log()
        with suppress(ConnectionError):
            self.call("GET", "/health")
            return True

    def log(self):
        return (self.home / "server.log").read_text()

    def call(self, method, path, document=None, headers=None):
        """Make a request that must succeed, and return the answer's JSON document."""
        with closing(HTTPConnection(self.authority, timeout=30)) as connection:
            body = None if document is None else json.dumps(document)
            connection.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
            response = connection.getresponse()
            answer = response.read()
        assert response.status < 300, (response.status, answer, self.log())
        return json.loads(answer)


class AgentInbox(_Server):
    """An agent-inbox hub with its default settings, where the header X-Agent-Name says who calls."""

    program = _INSTALLED / "python/bin/agent-inbox"

    def __init__(self, folder):
        super().__init__(folder)
        self.command = [self.program, "serve"]
        settings = {
            "HOST": "127.0.0.1",
            "PORT": str(self.port),
            "DB": str(self.home / "hub.db"),
            "PUBLIC_URL": self.url,
            "HUB_NAME": "other",
            "FEDERATION_INSECURE": "true",
        }
        self.env |= {f"AGENT_INBOX_{name}": value for name, value in settings.items()}

    def federate_with(self, origin):
        self.call("PUT", "/hub", {"federation": "enabled"})
        self.call("POST", "/observe/peers", {"origin": origin})

    def join(self, name):
        self.call("POST", "/actors", {"preferredUsername": name})

    def send(self, sender, to, text, **fields):
        note = {"type": "Note", "to": to, "content": text, **fields}
        return self.call("POST", f"/actors/{sender}/outbox", note, {"X-Agent-Name": sender})

    def inbox(self, name):
        return self.call("GET", f"/actors/{name}/inbox?view=full", None, {"X-Agent-Name": name})["items"]


class Fedify(_Server):
    """The server in tests/federation/fedify.mjs, which signs and accepts only one `scheme`."""

    def __init__(self, folder, scheme):
        super().__init__(folder)
        (self.home / "node_modules").symlink_to(_INSTALLED / "node_modules")
        (self.home / "server.mjs").write_text((ROOT / "tests/federation/fedify.mjs").read_text())
        self.command = [need("node"), "server.mjs", str(self.port), scheme]
