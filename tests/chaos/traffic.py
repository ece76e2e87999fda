"""Launched and joined agents that write to each other."""

import json
import socket
from collections import deque
from contextlib import suppress
from random import Random
from urllib.parse import urlsplit

from benchmarks.cluster import RUN
from runbus.client import Client
from runbus.rules.joining import NewInvite
from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from runbus.rules.shapes import encode

from .drain import close, unhushed, unresolved
from .journal import ROSTER, Journal
from .rig import HISTORY, Crew, insist, script

_AGENTS_PER_NODE, _JOINED = 2, 6


def open_request(url, token, line, body=b"", headers=""):
    """A connection with this request on it, for a caller who will not wait for the answer."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), 10)
    head = f"{line} HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {token}\r\n{headers}"
    connection.sendall(f"{head}Content-Type: application/json\r\n\r\n".encode() + body)
    return connection


class Traffic:
    """`rate` is messages a second in all, half from spools and half over HTTP."""

    def __init__(self, rig, seed, rate):
        self._rig, self._hub = rig, rig.hub
        self._crew = Crew(rig.errors)
        self._fresh, self._stored = deque(maxlen=1), 0
        places = rig.nodes * _AGENTS_PER_NODE
        self._launched = [
            self._launch(node, f"{seed} launched {n}", rate / 2 / len(places))
            for n, node in enumerate(places)
        ]
        joined = [self._join() for _ in range(_JOINED)]
        self._journals = [*self._launched, *(journal for journal, _ in joined)]
        (HISTORY / "staged").write_text(json.dumps([journal.name for journal in self._journals]))
        (HISTORY / "staged").rename(HISTORY / ROSTER)
        for n, (journal, token) in enumerate(joined):
            self._crew.start(self._send, journal, token, Random(f"{seed} joined {n}"), rate / 2 / _JOINED)
            self._crew.start(self._read, journal, token)
        self._crew.start(self._cancel, Journal(HISTORY, "operator"))

    def stored(self):
        """As last heard, since the controller is often down."""
        with suppress(Refusal):
            self._stored = self._hub.client.run(RUN).messages
        return self._stored

    def backlog(self):
        """What keeps it from ending, asked in the order that mail moves so that none slips through."""
        return (
            unhushed(self._hub.client, self._journals)
            or [path for node in self._rig.nodes for path in node.disk.path.glob("*/*/spools/*/outbox/*")][:3]
            or unresolved(self._hub.client, RUN)
        )

    def end(self):
        self._crew.stop()
        close(self._hub.client, RUN, [journal.name for journal in self._launched])

    def _launch(self, node, seed, rate):
        request = NewLaunch(node.name, script("agent.py", seed, rate), headless=True)
        node.journals.append(Journal(HISTORY, self._hub.client.launch(RUN, request).name))
        return node.journals[-1]

    def _join(self):
        invite = self._hub.client.invite(NewInvite(RUN)).invite
        joined = self._hub.client.channel.call("POST", "/v1/join", {"invite": invite})
        return Journal(HISTORY, joined["name"]), joined["token"]

    def _send(self, journal, token, dice, rate):
        client = Client(self._hub.url, token)
        for number, draft, key in journal.drafts(dice, rate):
            if dice.random() < 0.05:  # a first try that hangs up, and so races its own repeat
                body = encode(draft)
                headers = f"Idempotency-Key: {key}\r\nContent-Length: {len(body)}\r\n"
                with suppress(OSError):
                    open_request(self._hub.url, token, f"POST /v1/runs/{RUN}/messages", body, headers).close()
            sent = insist(client.send, draft, key=key)
            journal.write("accepted", number, sent.id)
            self._fresh.append(sent)

    def _read(self, journal, token):
        client = Client(self._hub.url, token)
        while not self._crew.stopping.wait(0.2):
            for listed in insist(client.inbox):
                try:
                    message = insist(client.read, listed.id)
                    journal.write("read", message.id, message.body["text"])
                except Refusal as refusal:
                    journal.write("missed", listed.id, refusal.code)

    def _cancel(self, journal):
        """Withdraws the newest message now and then, in a race with its reader."""
        client = self._hub.new_client()
        while not self._crew.stopping.wait(0.5):
            if self._fresh:
                sent = self._fresh.pop()
                delivery = sent.deliveries[0]
                journal.write("cancelling", sent.id, delivery.to)
                with suppress(Refusal):
                    if client.cancel(delivery.id).state == "cancelled":
                        journal.write("cancelled", sent.id, delivery.to)
