"""Real runtimes, launched on real SSH nodes whose helper runs under Python 3.9."""

import json
import os
import re
import select
import subprocess
import threading
from contextlib import ExitStack, suppress
from itertools import count

import psutil

from runbus.node.notify_fifo import notify
from runbus.rules.requests import NewLaunch

from .hub import note
from .model import Call
from .programs import need
from .runtimes import Runtime
from .sshd import Sshd
from .waiting import until

RUNTIMES = ("claude", "codex", "opencode", "gemini")
PATIENCE = 90  # these programs start slowly on a busy machine


def mail_in(text):
    """Return the id and text of each whole message that `text` holds in the wrapper."""
    found = re.findall(r'<runbus [^\n]*message="([^"]+)"[^\n]*>\n[^\n]+\n([^\n]+)\n</runbus>', text)
    return [(id, json.loads(content)["body"]["text"]) for id, content in found if '"body"' in content]


def answer(id, text, **more):
    """Return the model's tool call that replies to a message."""
    return Call("runbus", "send", {"reply_to": id, "text": text, **more})


class Gate:
    """A script calls `hold` to keep its runtime busy until the test calls `open`."""

    def __init__(self):
        self._opened = threading.Event()
        self.open = self._opened.set

    def hold(self):
        assert self._opened.wait(PATIENCE)


class Site(ExitStack):
    """A run in which mail wakes agents, with an SSH node made for each node name that is used."""

    def __init__(self, model, hub, folder):
        super().__init__()
        self.model, self.hub, self.client, self._folder = model, hub, hub.client, folder
        self.run = self.client.create_run("work", wake=True).name
        self._nodes, self._numbers = set(), count()

    def runtime(self, name, **options):
        return Runtime(name, self._folder / f"user{next(self._numbers)}", self.model, **options)

    def add_node(self, name):
        self._nodes.add(name)
        sshd = self.enter_context(Sshd(self._folder / name))
        self.hub.add_node(name, sshd, python=need("python3.9"))

    def launch(self, runtime, *flags, node="n1", state="ready", **options):
        """Launch a `Runtime`, or a new one of this name, and wait until its agent is in `state`."""
        need("tmux")
        if node not in self._nodes:
            self.add_node(node)
        runtime = self.runtime(runtime) if isinstance(runtime, str) else runtime
        options = {"workspace": str(runtime.workspace), "env": runtime.env} | options
        record = self.client.launch(self.run, NewLaunch(node, [*runtime.command, *flags], **options))
        agent = Launched(self, record.name, runtime)
        agent.becomes(state=state)
        return agent


class Launched:
    """An agent that runs a real runtime, and the means to watch it and type at it."""

    def __init__(self, site, name, runtime):
        self.name, self.runtime = name, runtime
        self._site, self._client = site, site.client

    @property
    def record(self):
        return self._client.agent(self.name)

    def screen(self):
        return self._client.logs(self.name)

    def until(self, condition):
        """Wait for a condition. A failure shows the agent's record, receipts and screen."""
        try:
            return until(condition, PATIENCE)
        except AssertionError:
            receipts = self._client.receipts(self._site.run)[-5:]
            raise AssertionError(f"{self.record}\n{receipts}\n{self.screen()}") from None

    def becomes(self, **facts):
        self.until(lambda: facts.items() <= vars(self.record).items())

    def direct(self, text):
        """Send the agent a confirmed direct message as the operator."""
        draft = note(text, self.name)
        return self._client.confirm(draft, self._client.preview(draft, self._site.run))

    def state_of(self, sent):
        return self._client.receipts(self._site.run, message=sent.id)[0].state

    def reaches(self, sent, state="session-included"):
        self.until(lambda: self.state_of(sent) == state)

    def takes_turn(self, text, model):
        """Send direct mail, wait until its turn is over, and return all that the model was shown with it.

        It looks for the whole message, since a runtime's own prompts may hold the same words.
        """
        self.reaches(sent := self.direct(text))
        turns = self.until(lambda: [each for each in model.turns if (sent.id, text) in mail_in(each.fresh)])
        self.becomes(presence="idle")
        return turns[-1].whole

    def process(self, word):
        """Wait for the agent's oldest process with this word in its command line, and return it."""

        def find():
            for each in psutil.process_iter():
                with suppress(psutil.Error):
                    if word in " ".join(each.cmdline()) and each.environ().get("RUNBUS_AGENT") == self.name:
                        return each
            return None

        return self.until(find)

    def runtime_process(self):
        words = {
            "claude": "--mcp-config",
            "codex": "--remote",
            "opencode": "--hostname",
            "gemini": "acp.host",
        }
        return self.process(words[self.runtime.name])

    @property
    def spool(self):
        return next(self._site.hub.folder.glob(f"node-*/*/*/spools/{self.name}"))

    def steps_pass(self):
        """Wait until the bridge has had its chance to act: it has read its notification FIFO three times."""
        for _ in range(3):
            fifo = self.until(
                lambda: next((each for each in self.spool.glob("bells/[!.]*") if notify(each)), None)
            )
            with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as unheard:
                notify(fifo, b"\n")
                self.until(lambda: not select.select([unheard], [], [], 0)[0])

    def kill_bridge(self):
        bridge = self.process("spool_queue")
        bridge.kill()
        self.until(lambda: not bridge.is_running())

    def tool(self, *arguments):
        """Run the agent's own `runbus-agent --json`, and return the document."""
        (path,) = self._site.hub.folder.glob(f"node-*/*/*/launches/{self.name}/bin/runbus-agent")
        return json.loads(subprocess.check_output([path, *arguments, "--json"], env={}))

    def press(self, *keys):
        """Press keys at the agent's terminal."""
        path = max(self._site.hub.folder.glob(f"node-*/*/*/launches/{self.name}/attempts/*.json"))
        attempt = json.loads(path.read_text())
        subprocess.run(
            [need("tmux"), "-S", attempt["socket"], "send-keys", "-t", attempt["pane"], *keys], check=True
        )

    def enter(self, line):
        """Paste a line at the agent's terminal, and press Enter."""
        before = self.screen().count(line)
        self.press("-l", f"\x1b[200~{line}\x1b[201~")  # as a paste, or a quick Enter passes for part of one
        self.until(lambda: self.screen().count(line) > before)
        self.press("Enter")
