"""What senders and readers were told, and the checks that hold the hub's rows and the nodes' files to it."""

import json
import os
import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

from runbus.node.layout import Spool
from support.hub import drifted_counters

# Written out from the manual, so that a change to the product's own table cannot pass unseen.
_ENDS = "tool-read cancelled failed"
_SUBMITTED = "uncertain adapter-submitted session-included"
MOVES = {
    None: "host-stored",
    "host-stored": f"host-uncertain {_SUBMITTED} {_ENDS}",
    "host-uncertain": f"host-stored node-stored {_SUBMITTED} {_ENDS}",
    "node-stored": f"{_SUBMITTED} {_ENDS}",
    "uncertain": "adapter-submitted session-included failed",
    "adapter-submitted": "session-included",
}
UNREAD = ("host-stored", "host-uncertain", "node-stored")


@dataclass
class Party:
    """The operator, a joined agent or a launched one, which has a `machine` and may have a `runtime`."""

    caller: object
    run: str | None = None
    machine: object = None
    runtime: object = None

    @property
    def name(self):
        return self.caller.name

    @property
    def spool(self):
        return Spool.of(self.machine.home, self.name)


@dataclass
class Letter:
    """One send, however often it is tried. Its text is its key, and no other letter has it."""

    text: str
    sender: Party
    run: str
    draft: object
    sent: object = None  # the hub's acknowledgement
    posted: bool = False  # the tool's: it is in the outbox
    doubts: int = 0  # tries that are open, or whose outcome is unknown


@dataclass
class Ledger:
    """`read`, `submitted` and `withdrawn` hold pairs of a letter's text and a recipient."""

    world: object
    letters: dict = field(default_factory=dict)
    parties: dict = field(default_factory=dict)
    read: set = field(default_factory=set)
    maybe_read: set = field(default_factory=set)
    submitted: Counter = field(default_factory=Counter)
    withdrawn: set = field(default_factory=set)
    stopped: set = field(default_factory=set)  # whose unread mail may be cancelled
    states: dict = field(default_factory=dict)
    moves: Counter = field(default_factory=Counter)
    on_node: set = field(default_factory=set)
    disowned: set = field(default_factory=set)
    put_back: set = field(default_factory=set)  # agents whose spools were
    set_back: set = field(default_factory=set)  # deliveries that were then unresolved
    turns: Counter = field(default_factory=Counter)  # the last of each agent that the hub has shown
    last_event: int = 0

    def __post_init__(self):
        self.db = sqlite3.connect(self.world.path)
        self.db.row_factory = sqlite3.Row
        for machine in self.world.machines.values():
            machine.meddle = self._overhear

    def _overhear(self, request, reply):
        """Mail that is called absent leaves again in the same commit, so no row would show a false word."""
        if request["op"] == "Exchange":
            for held in json.loads(reply).get("result", {}).get("holds", []):
                if held["state"] == "absent":
                    self.disowned.update({(held["message"], request["args"]["agent"])} & self.on_node)
        return reply

    def rows(self, query, *values):
        return self.db.execute(query, values).fetchall()

    def copies(self):
        return self.rows(
            """SELECT delivery.*, sender || '-' || seq AS name, json_extract(body, '$.text') AS text
            FROM delivery JOIN message ON message.id = message ORDER BY delivery.id"""
        )

    def agents(self):
        return {row["name"]: row for row in self.rows("SELECT * FROM launch JOIN member USING (name, run)")}

    def check(self):
        if self.world.deaths:
            raise AssertionError("an actor died of a fault of its own") from self.world.deaths[0]
        kept, copies, agents = self._messages(), self.copies(), self.agents()
        self._check_letters(kept, copies, agents)
        self._check_history()
        for copy in copies:
            self._check_receipt(copy)
        self._check_spools(copies, agents)
        self._check_turns(agents)
        self._check_counters()
        assert not self.disowned, f"a node called mail absent that it holds: {self.disowned}"
        assert set(self.world.disk.starts.values()) <= {1}, "an attempt was started twice"
        assert set(self.submitted.values()) <= {1}, "a delivery was submitted twice"

    def _messages(self):
        """Each letter's message id, from the hub's rows or, once those are being deleted, the archive."""
        archived = dict(self.rows("SELECT run, output FROM archive WHERE step IN ('deleting', 'done')"))
        found = [
            (row["run"], row["sender"], row["seq"], json.loads(row["body"])["text"])
            for row in self.rows("SELECT * FROM message ORDER BY id")
            if row["run"] not in archived
        ]
        for run, output in archived.items():
            with open(f"{output}/messages.jsonl") as lines:
                found += [
                    (run, each["agent"], each["seq"], each["body"]["text"]) for each in map(json.loads, lines)
                ]
        kept, sequences = {}, defaultdict(list)
        for run, sender, seq, text in found:
            assert text not in kept, f"{text} is stored twice"
            assert (self.letters[text].run, self.letters[text].sender.name) == (run, sender)
            kept[text] = f"{sender}-{seq}"
            sequences[run, sender].append(text)
            assert seq == len(sequences[run, sender]), f"{sender} has a gap before {seq}"
        for row in self.rows("SELECT key FROM rejection WHERE code = 'recipient-full'"):
            self.letters[row["key"]].doubts += 1  # sent again, it is judged afresh, behind later letters
        ranks = {text: rank for rank, (text, each) in enumerate(self.letters.items()) if not each.doubts}
        for (_, sender), texts in sequences.items():
            order = [ranks[text] for text in texts if text in ranks and self.letters[text].posted]
            assert order == sorted(order), f"the order of {sender} is not kept"
        return kept

    def _check_letters(self, kept, copies, agents):
        recipients = defaultdict(list)
        for copy in copies:
            recipients[copy["text"]].append((copy["id"], copy["recipient"]))
        keys = cache(_keys)
        rejected = {row["key"] for row in self.rows("SELECT key FROM rejection")}
        for text, letter in self.letters.items():
            if letter.sent:
                assert kept.get(text) == letter.sent.id, f"{text} was acknowledged, and is lost"
                promised = [(each.id, each.to) for each in letter.sent.deliveries]
                assert recipients.get(text, promised) == promised, (
                    f"{text} has other deliveries than promised"
                )
            elif not (letter.posted or letter.doubts):
                assert text not in kept, f"{text} was refused, and is stored"
            if text in recipients:
                assert [name for _, name in recipients[text]] == letter.draft.to
            if letter.posted and text not in kept and letter.sender.name in agents:
                spool = self._folder(letter.sender)
                has_bytes = text in keys(spool.rejected) or letter.sender.name in self.put_back
                assert text in keys(spool.outbox) or (text in rejected and has_bytes), (
                    f"{text} was taken by the tool, and is lost"
                )

    def _check_history(self):
        for event in self.rows("SELECT * FROM event WHERE id > ? AND kind = 'receipt'", self.last_event):
            before = self.states.get(event["delivery"])
            assert event["state"] in MOVES.get(before, "").split(), f"{before} became {event['state']}"
            self.moves[f"{before} -> {event['state']}"] += 1
            self.states[event["delivery"]], self.last_event = event["state"], event["id"]

    def _check_receipt(self, copy):
        """A receipt may lag behind what happened, but it never says more."""
        pair, state = (copy["text"], copy["recipient"]), copy["state"]
        assert self.states[copy["id"]] == state
        if state == "tool-read":
            assert pair in self.read | self.maybe_read, f"{pair} is tool-read, but nobody read it"
        if state in ("tool-read", "failed"):
            assert pair not in self.submitted, f"{pair} is {state}, but was submitted"
        if not copy["wake"]:
            assert pair not in self.submitted, f"{pair} is inbox mail, but was submitted"
        if state == "cancelled":
            assert pair not in self.read and pair not in self.submitted, f"{pair} was cancelled, yet arrived"
            assert pair in self.withdrawn or pair[1] in self.stopped, f"nobody cancelled {pair}"
        recipient = self.parties[copy["recipient"]]
        if recipient.machine:
            places = _places(self._folder(recipient), copy["name"])
            if places:
                self.on_node.add((copy["name"], recipient.name))
            if state in ("adapter-submitted", "session-included"):
                assert pair in self.submitted, f"{pair} is {state}, but its runtime never took it"
            assert len(places) <= 1, f"{pair} is on its node twice: {places}"
            assert not (pair in self.read and "inbox" in places), f"{pair} was read, and came again"
            assert state != "host-stored" or not places, f"{pair} is host-stored, but its node has it"
            assert state != "cancelled" or places in ([], ["cancelled"]), f"{pair} was cancelled in vain"
            assert state not in ("node-stored", "tool-read") or places, f"{pair} is {state}, but not there"

    def _check_spools(self, copies, agents):
        for name, agent in agents.items():
            spool = self._folder(self.parties[name])
            mine = [copy for copy in copies if copy["recipient"] == name]
            if agent["state"] == "stopped":
                assert not _keys(spool.outbox), f"{name} is stopped with mail in its outbox"
                assert all(copy["state"] not in UNREAD for copy in mine), (
                    f"{name} is stopped with unread mail"
                )

    def _check_turns(self, agents):
        for name, agent in agents.items():
            if agent["last_turn"]:
                turn = int(json.loads(agent["last_turn"])["words"])
                assert self.turns[name] <= turn, f"a turn of {name} counted twice, or out of order"
                self.turns[name] = turn

    def _check_counters(self):
        # The own counts of a run stand still once its rows are being deleted.
        archived = "SELECT run FROM archive WHERE step = 'deleting'"
        going = {name for (name,) in self.rows(archived)}
        drifted = [row for row in drifted_counters(self.db) if row[0] not in going]
        assert not drifted, f"counters differ from their rows: {drifted}"
        (used,), limits = self.rows("SELECT * FROM hub"), self.world.limits
        for limit in ("runs", "messages", "deliveries", "unresolved"):
            assert used[limit] <= getattr(limits, limit), f"the `{limit}` limit is passed"
        (most,) = self.rows("SELECT ifnull(max(count), 0) FROM backlog")[0]
        assert most <= limits.unresolved_per_recipient, "the limit for one recipient is passed"

    def check_at_rest(self):
        """With every fault mended, all that can move has moved."""
        agents, (used,), limits = self.agents(), self.rows("SELECT * FROM hub"), self.world.limits
        for name, agent in agents.items():
            waits = bool(_keys(self._folder(self.parties[name]).outbox))
            assert waits == bool(agent["waiting"]), f"the outbox of {name} and its record disagree"
            assert agent["state"] in ("ready", "exited", "stopped") or (
                waits and agent["state"] == "stopping"
            ), f"{name} is still {agent['state']}"
            if (runtime := self.parties[name].runtime) and agent["state"] == "ready":
                assert self.turns[name] == runtime.turns, f"the last turn of {name} never reached the hub"
            for limit in ("messages", "deliveries", "unresolved"):
                if f"`{limit}` limit" in (agent["waiting"] or ""):
                    assert used[limit] + 3 > getattr(limits, limit), f"{name} waits for room that there is"
        for copy in self.copies():
            pair = copy["text"], copy["recipient"]
            assert not copy["cancelling"], f"the cancel of {pair} is undecided"
            if copy["recipient"] in agents:
                stopping = agents[copy["recipient"]]["state"] == "stopping"
                on_its_way = ("host-uncertain",) if stopping else ("host-stored", "host-uncertain")
                assert copy["state"] not in on_its_way, f"{pair} never arrived"
                if (
                    agents[copy["recipient"]]["state"] == "ready"
                    and copy["wake"]
                    and copy["id"] not in self.set_back
                ):
                    assert copy["state"] != "node-stored", f"{pair} never woke its recipient"
                    assert pair not in self.submitted or copy["state"] == "session-included", (
                        f"{pair} is unproved"
                    )
            if pair in self.read and not copy["wake"]:
                assert copy["state"] == "tool-read", f"{pair} was read, but is {copy['state']}"

    def _folder(self, party):
        shelf = Spool(f"{party.machine.home}/archive/{party.run}/{party.name}")
        return shelf if os.path.exists(shelf.path) else party.spool


def _places(spool, message):
    files = {
        "inbox": spool.unread(message),
        "receipt": spool.receipt(message, "tool-read"),
        "read": spool.history(message, "tool-read"),
        "claim": spool.receipt(message, "uncertain"),
        "claimed": spool.history(message, "uncertain"),
        "cancelled": spool.history(message, "cancelled"),
    }
    return [place for place, path in files.items() if os.path.exists(path)]


def _keys(folder):
    """The request keys in a folder of outbox items."""
    keys = set()
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if not name.startswith("refusal-"):
            with open(f"{folder}/{name}") as item:
                keys.add(json.load(item)["key"])
    return keys
