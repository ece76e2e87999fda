"""Acts in a simulated world for senders, readers and the operator, and notes what each was told."""

import os
import re
from collections import Counter
from contextlib import nullcontext
from functools import partial
from sqlite3 import OperationalError

from guarantees.machine import Killed, is_running
from guarantees.promises import Letter, Party
from guarantees.runtime import Runtime

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.refusal import Refusal
from runbus.rules.requests import ChangeWakes, NewLaunch, NewRun
from runbus.rules.retention import Confirmed, Finish, NewArchive
from runbus.rules.wakes import Submitted
from runbus.services import archival, finishing, lifecycle
from runbus.store.agents import wake_claims
from runbus.store.mail import wakes
from runbus.store.retention import losses
from runbus.store.roster import identities, newcomers
from support.hub import note
from support.hub import refused as refusal_of

# After these, a caller cannot know whether its request took effect.
UNKNOWN = ("unavailable", "storage")
SEEN = Counter()  # what a run did, for its summary


def count_refusal(refusal):
    limit = re.search(r"`\w+` limit", refusal.message) if refusal.code == "capacity" else None
    SEEN[f"refused: the {limit[0]}" if limit else f"refused: {refusal.code}"] += 1


class FailingCommit:
    """Stands for the store's connection until it has failed a commit, after sparing some."""

    def __init__(self, tx, spared):
        self._tx, self._real, self._spared = tx, tx.connection, spared

    def __getattr__(self, name):
        return getattr(self._real, name)

    def execute(self, text, *values):
        self._spared -= text == "COMMIT"
        if self._spared < 0:
            self._tx.connection = self._real
            SEEN["failed commits"] += 1
            raise OperationalError("database or disk is full")
        return self._real.execute(text, *values)


class Driver:
    """`runs` are those not yet archived, oldest first. `requests` are those not yet answered."""

    def __init__(self, world, ledger):
        self.world, self.ledger, self.random = world, ledger, world.random
        self.runs, self.requests = [], []

    def letter(self, sender, direct, fits=lambda party: True):
        text, run = f"m{len(self.ledger.letters)}", sender.run or self.runs[-1]
        names = [each.name for each in self.ledger.parties.values() if each.run in (None, run) and fits(each)]
        to = self.random.sample(names, min(len(names), self.random.choice([1, 1, 2, 3])))
        if self.random.random() < 0.1:
            to.append("nobody")
        draft = note(text, *to, mode=None if direct else "inbox")
        self.ledger.letters[text] = Letter(text, sender, run, draft)
        return self.ledger.letters[text]

    def submit(self, letter):
        def acknowledged(sent):
            assert letter.sent in (None, sent), f"{letter.text} has had two different answers"
            letter.sent = sent
            letter.doubts -= 1

        def refused(refusal):
            letter.doubts -= refusal.code not in UNKNOWN
            assert not letter.sent or refusal.code in (*UNKNOWN, "archived"), f"a repeat met {refusal.code}"

        if not letter.sender.machine:
            letter.doubts += 1
            send = self.world.controller.send(
                letter.sender.caller, letter.run, letter.text, letter.draft, None
            )
            self.request(send, acknowledged, refused)
            return
        if not letter.posted and letter is not next(reversed(self.ledger.letters.values())):
            letter.doubts += 1  # it may now come after later letters
        letter.doubts += 1
        posted = self.use_tool(letter.sender, lambda tool: tool.send(letter.draft, letter.text))
        if posted and not isinstance(posted, Refusal):
            letter.posted = True
            letter.doubts -= 1

    def read_some(self, count):
        reader = self.pick(lambda each: each.machine)
        inbox = self.use_tool(reader, SpoolMailbox.inbox)
        for message in inbox[:count] if isinstance(inbox, list) else []:
            pair = message.body["text"], reader.name
            self.ledger.maybe_read.add(pair)
            if self.use_tool(reader, lambda tool, message=message: tool.read(message.id)) == message:
                self.ledger.read.add(pair)

    def step_bridge(self, agent):
        def still_runs():
            if not is_running(agent.spool):
                raise Killed

        if (
            is_running(agent.spool)
            and self.interruptibly(lambda: agent.runtime.step(agent.spool), still_runs) is None
        ):
            agent.runtime.bridge = None

    async def finish_and_archive(self, run):
        controller = self.world.controller
        self.ledger.stopped.update(
            each.name for each in self.ledger.parties.values() if each.run in (None, run)
        )
        if self.ledger.rows("SELECT * FROM run WHERE id = ? AND state = 'open'", run):
            await finishing.finish(controller, THE_OWNER, run, Finish(confirm=True))
        await archival.archive(controller, THE_OWNER, NewArchive(run, str(self.world.folder / run), True))
        if run in self.runs[:-1]:
            self.runs.remove(run)

    def open_run(self):
        def join(tx):
            name = identities.issue(tx, "joined")
            newcomers.enrol(tx, run, name, None, "ready", direct=True)
            return name

        world = self.world
        run = world.finish(world.controller.create_run(THE_OWNER, NewRun(f"run{world.steps}", wake=True))).id
        self.runs.append(run)
        joined = world.finish(world.write(join))
        self.ledger.parties[joined] = Party(Caller(joined, "joined", run=run), run)
        for node, adapter in (("far", "acp"), ("far", "generic"), ("local", "acp")):
            world.finish(self.launch(node, adapter))
        self.meet_agents()
        if len(self.runs) == world.limits.runs:
            count_refusal(refusal_of(world.finish, world.controller.create_run(THE_OWNER, NewRun("spare"))))

    def launch(self, node, adapter):
        seconds = self.random.choice([40, None, None])
        request = NewLaunch(node, ["true"], adapter=adapter, headless=True, grant_seconds=seconds)
        key = self.random.randbytes(8).hex()
        return lifecycle.launch(self.world.controller, THE_OWNER, self.runs[-1], key, request)

    def meet_agents(self):
        for name, row in self.ledger.agents().items():
            if name not in self.ledger.parties:
                caller, machine = Caller(name, "launched", run=row["run"]), self.world.machines[row["node"]]
                runtime = Runtime(name, self.ledger, self.random) if row["direct"] else None
                self.ledger.parties[name] = Party(caller, row["run"], machine, runtime)

    def mend(self):
        for actor in self.world.actors:
            if actor.address.name == "store":
                actor._tx.connection = getattr(actor._tx.connection, "_real", actor._tx.connection)
        for machine in self.world.machines.values():
            machine.reachable, machine.trap = True, None
            machine.release()
        self.world.settle()

    def wind_up(self):
        """Once the faults end, all mail arrives, every agent stops, and every run can be archived whole."""
        world, ledger = self.world, self.ledger
        self.mend()
        self.check()
        for run in ledger.rows("SELECT id FROM run WHERE state = 'open'"):
            refill = ChangeWakes(1000, paused=False)
            world.finish(
                world.write(lambda tx, run=run, refill=refill: wakes.change(tx, THE_OWNER, run["id"], refill))
            )
        world.settle(pauses=[])
        before = None
        # A proof frees room, which lets in mail for a bridge that was drained earlier.
        while before != (states := {copy["id"]: copy["state"] for copy in ledger.copies()}):
            before = states
            for each in filter(lambda each: each.runtime, ledger.parties.values()):
                each.runtime.drain(each.spool, world)
            world.settle(pauses=[1])
        self.check()
        assert not self.requests, "a request was never answered"
        ledger.check_at_rest()
        for name in ledger.agents():
            ledger.stopped.add(name)
            world.finish(lifecycle.stop(world.controller, THE_OWNER, name, True))
        world.settle(pauses=[])
        for copy in ledger.copies():
            if copy["state"] in ("uncertain", "adapter-submitted"):
                world.finish(world.write(partial(self.clear_unproved, copy)))
        world.settle(pauses=[])
        self.check()
        SEEN["rejections"] += len(ledger.rows("SELECT * FROM rejection"))
        for run in list(self.runs):
            world.finish(self.finish_and_archive(run))
        self.check()
        assert not ledger.rows("SELECT * FROM message")
        SEEN.update(ledger.moves)
        SEEN.update(examples=1, steps=world.steps, letters=len(ledger.letters))
        SEEN["archived runs"] += len(ledger.rows("SELECT * FROM archive"))

    def clear_unproved(self, copy, tx):
        recipient = self.ledger.parties[copy["recipient"]]
        if recipient.machine:
            losses.write_off_delivery(tx, THE_OWNER, copy["id"], Confirmed(True, "never proved"))
        else:
            wake_claims.report(tx, recipient.caller, copy["id"], Submitted("s", "session-included"))

    def move_on(self):
        """Mail is always on its way, so that a fault has something to hit."""
        if self.random.random() < 0.5:
            self.submit(self.letter(self.pick(lambda each: True), self.random.random() < 0.5))
        if self.random.random() < 0.2:
            self.read_some(1)
        if self.random.random() < 0.3:
            self.step_bridge(self.pick(lambda each: each.runtime))
        self.world.now += self.random.choice([0, 0.1, 0.5])
        self.world.run(self.random.choice([0, 2, 5, 10, 20, 40, 400]))
        self.check()

    def check(self):
        self.hear_answers()
        self.meet_agents()
        self.ledger.check()

    def pick(self, fits):
        return self.random.choice(
            [each for each in self.ledger.parties.values() if fits(each) and each.run in (None, *self.runs)]
        )

    def some_copies(self, fits):
        found = [copy for copy in self.ledger.copies() if not copy["resolved"] and fits(copy)]
        return self.random.sample(found, min(len(found), self.random.choice([1, 3, 10])))

    def request(self, coroutine, answered=None, refused=None):
        self.requests.append((self.world.begin(coroutine), answered, refused))

    def write(self, work, answered=None):
        self.request(self.world.write(work), answered)

    def hear_answers(self):
        for entry in [each for each in self.requests if each[0].done()]:
            self.requests.remove(entry)
            task, answered, refused = entry
            if task.cancelled():
                continue
            if isinstance(refusal := task.exception(), Refusal):
                count_refusal(refusal)
                if refused:
                    refused(refusal)
            else:
                outcome = task.result()
                if answered:
                    answered(outcome)

    def read_all(self, machine):
        for party in self.ledger.parties.values():
            if party.machine is machine and os.path.exists(party.spool.path):
                tool = SpoolMailbox(party.spool.path)
                self.ledger.read.update(
                    (tool.read(each.id).body["text"], party.name) for each in tool.inbox()
                )

    def use_tool(self, agent, use):
        return self.interruptibly(lambda: use(SpoolMailbox(agent.spool.path)))

    def interruptibly(self, work, resume=lambda: None):
        """The result, the refusal, or None. Its process may be killed midway, or the world may move on."""

        def interrupt():
            SEEN["tools and bridges interrupted"] += 1
            if self.random.random() < 0.3:
                raise Killed
            self.world.run(100)
            resume()

        calls = self.random.randrange(30)
        try:
            with (
                self.world.disk.interrupting(calls, interrupt)
                if self.random.random() < 0.4
                else nullcontext()
            ):
                return work()
        except Refusal as refusal:
            return refusal
        except Killed:
            return None
