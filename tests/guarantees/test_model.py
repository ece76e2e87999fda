"""Any mix of work and faults keeps every promise in promises.py, after every step.

RUNBUS_MODEL_EXAMPLES makes a longer run, with a new seed unless pytest is given --hypothesis-seed.
"""

import errno
import os
from collections import Counter
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from sqlite3 import OperationalError

import pytest
from guarantees.machine import Killed, end_process, is_running
from guarantees.promises import Ledger, Letter, Party
from guarantees.runtime import Runtime
from guarantees.world import simulated
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from runbus.actors import lifecycle, retention
from runbus.cli.agent.spool_mailbox import SpoolMailbox
from runbus.node import attempts
from runbus.node.layout import Launch
from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.limits import Limits
from runbus.rules.refusal import Refusal
from runbus.rules.requests import ChangeWakes, NewLaunch, NewRun
from runbus.rules.retention import Confirmed, Finish, NewArchive
from runbus.rules.waking import Submitted
from runbus.store import deliveries, identities, launches, losses, members, wakes
from support.hub import note

LONG = int(os.environ.get("RUNBUS_MODEL_EXAMPLES", 0))
LIMITS = [
    Limits(),
    Limits(messages=25, rejects=2),
    Limits(unresolved=8, unresolved_per_recipient=5),
]
# After these, a caller cannot know whether its request took effect.
UNKNOWN = ("unavailable", "storage")
NODES = st.sampled_from(["far", "local"])
SEEN = Counter()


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


def step(**strategies):
    """A rule, after which the world moves on a little and every promise is checked."""

    def decorate(action):
        def act(self, **arguments):
            SEEN["actions"] += 1
            self.sound = False
            action(self, **arguments)
            self.move_on()
            self.sound = True

        act.__name__ = action.__name__
        return rule(**strategies)(act)

    return decorate


class Bus(RuleBasedStateMachine):
    """Hypothesis chooses what happens. The seed chooses to whom, and the order of all that is under way."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.sound = False

    @initialize(seed=st.integers(0, 2**32))
    def begin(self, seed):
        limits = LIMITS[seed % len(LIMITS)]
        self.world = self.stack.enter_context(simulated(seed, limits))
        self.random = self.world.random
        self.ledger = Ledger(self.world, parties={"operator": Party(THE_OWNER)})
        self.stack.enter_context(closing(self.ledger.db))
        self.runs, self.requests = [], []
        self.open_run()
        self.sound = True

    def teardown(self):
        with self.stack:
            if self.sound:
                self.wind_up()

    # Sending

    @step(count=st.sampled_from([1, 2, 3, 11]), direct=st.booleans())
    def send_by_api(self, count, direct):
        sender = self.pick(lambda each: not each.machine)
        for _ in range(count):
            self.submit(self.letter(sender, direct))

    @step(count=st.sampled_from([1, 2, 3, 11]), direct=st.booleans())
    def send_by_tool(self, count, direct):
        sender = self.pick(lambda each: each.machine)
        for _ in range(count):
            self.submit(self.letter(sender, direct))

    @step()
    def send_again(self):
        letters = list(self.ledger.letters.values())
        for letter in self.random.sample(letters, min(3, len(letters))):
            SEEN["retries"] += 1
            self.submit(letter)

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

    # Reading, waking and cancelling

    @step(count=st.sampled_from([1, 2, 12]))
    def read_by_tool(self, count):
        self.read_some(count)

    def read_some(self, count):
        reader = self.pick(lambda each: each.machine)
        inbox = self.use_tool(reader, SpoolMailbox.inbox)
        for message in inbox[:count] if isinstance(inbox, list) else []:
            pair = message.body["text"], reader.name
            self.ledger.maybe_read.add(pair)
            if self.use_tool(reader, lambda tool, message=message: tool.read(message.id)) == message:
                self.ledger.read.add(pair)

    @step()
    def read_by_api(self):
        for copy in self.some_copies(lambda copy: not self.ledger.parties[copy["recipient"]].machine):
            pair, reader = (copy["text"], copy["recipient"]), self.ledger.parties[copy["recipient"]].caller
            self.ledger.maybe_read.add(pair)
            self.write(
                lambda tx, reader=reader, copy=copy: deliveries.read(tx, reader, copy["run"], copy["name"]),
                # An operator may still look at cancelled mail, as at any other.
                lambda _, pair=pair, reader=reader: reader.is_operator or self.ledger.read.add(pair),
            )

    @step(state=st.sampled_from(["uncertain", "uncertain", "adapter-submitted", "session-included"]))
    def report_as_an_adapter(self, state):
        """A joined agent's adapter submits whatever it manages to claim, even if it has claimed it before."""
        for copy in self.some_copies(
            lambda copy: copy["wake"] and not self.ledger.parties[copy["recipient"]].machine
        ):
            pair, agent = (copy["text"], copy["recipient"]), self.ledger.parties[copy["recipient"]].caller
            self.write(
                lambda tx, agent=agent, copy=copy: wakes.report(tx, agent, copy["id"], Submitted("s", state)),
                lambda _, pair=pair: state == "uncertain" and self.ledger.submitted.update([pair]),
            )

    @step(times=st.sampled_from([1, 2, 6]))
    def step_a_bridge(self, times):
        agent = self.pick(lambda each: each.runtime)
        for _ in range(times):
            self.step_bridge(agent)

    def step_bridge(self, agent):
        def still_runs():
            if not is_running(agent.spool):
                raise Killed

        if (
            is_running(agent.spool)
            and self.interruptibly(lambda: agent.runtime.step(agent.spool), still_runs) is None
        ):
            agent.runtime.bridge = None

    @step(paused=st.booleans())
    def pause_wakes(self, paused):
        self.write(lambda tx: wakes.change(tx, THE_OWNER, self.runs[-1], ChangeWakes(paused=paused)))

    @step()
    def cancel(self):
        for copy in self.some_copies(lambda copy: True):
            self.ledger.withdrawn.add((copy["text"], copy["recipient"]))
            self.write(lambda tx, copy=copy: deliveries.cancel(tx, THE_OWNER, copy["id"]))

    # Agents and runs

    @step(event=st.sampled_from(["exit", "resume", "regrant", "launch", "stop", "reject-waiting"]))
    def change_an_agent(self, event):
        agent, controller = self.pick(lambda each: each.machine), self.world.controller
        if event == "exit" and is_running(agent.spool):
            end_process(Launch(agent.spool), attempts.latest(Launch(agent.spool)))
        elif event == "resume":
            self.request(lifecycle.resume(controller, THE_OWNER, agent.name, {}))
        elif event == "regrant":
            seconds = self.random.choice([1, None])
            self.write(lambda tx: launches.regrant(tx, THE_OWNER, agent.name, seconds))
        elif event == "launch":
            self.request(self.launch(self.random.choice(["far", "local"]), "acp"))
        elif event != "exit":
            self.ledger.stopped.add(agent.name)
            self.request(lifecycle.stop(controller, THE_OWNER, agent.name, event == "reject-waiting"))

    @step()
    def archive(self):
        """Takes the oldest run a step further, and asks again for what a fault has cut short."""
        if len(self.runs) == 1:
            self.mend()
            self.open_run()
        self.request(self.finish_and_archive(self.runs[0]))

    async def finish_and_archive(self, run):
        controller = self.world.controller
        self.ledger.stopped.update(
            each.name for each in self.ledger.parties.values() if each.run in (None, run)
        )
        if self.ledger.rows("SELECT * FROM run WHERE id = ? AND state = 'open'", run):
            await retention.finish(controller, THE_OWNER, run, Finish(confirm=True))
        await retention.archive(controller, THE_OWNER, NewArchive(run, str(self.world.folder / run), True))
        if run in self.runs[:-1]:
            self.runs.remove(run)

    def open_run(self):
        def join(tx):
            name = identities.issue(tx, "joined")
            members.enrol(tx, run, name, None, "ready", direct=True)
            return name

        world = self.world
        run = world.finish(world.controller.create_run(THE_OWNER, NewRun(f"run{world.steps}", wake=True))).id
        self.runs.append(run)
        joined = world.finish(world.write(join))
        self.ledger.parties[joined] = Party(Caller(joined, "joined", run=run), run)
        for node, adapter in (("far", "acp"), ("far", "generic"), ("local", "acp")):
            world.finish(self.launch(node, adapter))
        self.meet_agents()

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

    # Faults

    @step(node=NODES, what=st.sampled_from(["requests", "replies"]))
    def hold_up(self, node, what):
        """They are late if the wire is released, and lost if it is cut or times out first."""
        SEEN[f"held {what}"] += 1
        for wire in self.world.machines[node].wires:
            wire.held.add(what)

    @step(node=NODES)
    def release(self, node):
        self.world.machines[node].release()

    @step(node=NODES, reachable=st.sampled_from([True, True, False]))
    def cut(self, node, reachable):
        SEEN["cut links"] += 1
        self.world.machines[node].reachable = reachable
        for wire in self.world.machines[node].wires:
            wire.cut(self.world.loop)

    @step(
        node=NODES, calls=st.integers(0, 20), fault=st.sampled_from(["killed", "disk", "overtaken", "raced"])
    )
    def trap_a_helper(self, node, calls, fault):
        def spring(wire):
            SEEN[f"helper {fault}"] += 1
            if fault == "killed":
                raise Killed
            if fault == "disk":
                raise OSError(errno.ENOSPC, "No space left on device")
            if fault == "raced":
                self.read_all(wire.machine)
            else:  # it hangs in this call until another helper has taken over
                wire.cut(self.world.loop)
                self.world.settle(pauses=[1, 5])
                self.read_all(wire.machine)

        machine = self.world.machines[node]
        machine.trap = calls, spring
        self.submit(self.letter(self.ledger.parties["operator"], False, lambda each: each.machine is machine))

    @step()
    def crash_the_controller(self):
        SEEN["controller crashes"] += 1
        self.world.crash()
        self.hear_answers()
        self.world.boot()

    @step(kind=st.sampled_from(["store", "run", "node"]))
    def kill_an_actor(self, kind):
        SEEN["actors killed"] += 1
        self.world.kill(
            self.random.choice([each for each in self.world.controller.directory if each.startswith(kind)])
        )

    @step(spared=st.integers(0, 3))
    def fail_a_commit(self, spared):
        for actor in self.world.actors:
            if actor.address.name == "store" and not isinstance(actor._tx.connection, FailingCommit):
                actor._tx.connection = FailingCommit(actor._tx, spared)
        self.read_all(self.world.machines["far"])

    @step(seconds=st.sampled_from([1, 1, 5, 31]))
    def wait(self, seconds):
        self.world.wait(seconds)

    # The end of every example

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
        while [
            each for each in ledger.parties.values() if each.runtime and each.runtime.drain(each.spool, world)
        ]:
            world.settle(pauses=[1])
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
            wakes.report(tx, recipient.caller, copy["id"], Submitted("s", "session-included"))

    # Plumbing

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
                SEEN[f"refused: {refusal.code}"] += 1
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


@pytest.mark.timeout(0 if LONG else 600)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # those of a controller that crashed
def test_every_promise_holds_under_any_mix_of_work_and_faults():
    SEEN.clear()
    chosen = settings(
        max_examples=LONG or 40,
        stateful_step_count=60,
        derandomize=not LONG,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # one action less changes all that the seed decides, so shrinking is futile
    )
    run_state_machine_as_test(Bus, settings=chosen)
    print(*(f"{count:>9,} {what}" for what, count in sorted(SEEN.items())), sep="\n")
