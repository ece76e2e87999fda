"""Any mix of work and faults keeps every promise in promises.py, after every step.

RUNBUS_MODEL_EXAMPLES makes a longer run, with a new seed unless pytest is given --hypothesis-seed.
"""

import errno
import os
from contextlib import ExitStack, closing
from functools import partial

import pytest
from guarantees import copies
from guarantees.driver import SEEN, Driver, FailingCommit
from guarantees.machine import Killed, end_process, is_running
from guarantees.promises import Ledger, Party
from guarantees.world import simulated
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from runbus.node.launch import attempts
from runbus.node.layout import LaunchFolder
from runbus.rules.authority import THE_OWNER, Caller
from runbus.rules.limits import Limits
from runbus.rules.requests import ChangeWakes, ResumeAgent
from runbus.rules.wakes import Submitted
from runbus.services import lifecycle
from runbus.services.tasks import claim
from runbus.store.agents import launches, wake_claims
from runbus.store.db.results import Once
from runbus.store.mail import deliveries, inboxes, wakes
from runbus.store.runs import tasks

LONG = int(os.environ.get("RUNBUS_MODEL_EXAMPLES", 0))
LIMITS = [
    Limits(),
    Limits(messages=25, deliveries=42, rejects=2),
    Limits(unresolved=8, unresolved_per_recipient=5, runs=2),
]
NODES = st.sampled_from(["far", "local"])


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


class Bus(RuleBasedStateMachine, Driver):
    """Hypothesis chooses what happens. The seed chooses to whom, and the order of all that is under way."""

    def __init__(self):
        RuleBasedStateMachine.__init__(self)
        self.stack = ExitStack()
        self.sound = False
        self.claims = {}

    @initialize(seed=st.integers(0, 2**32))
    def begin(self, seed):
        limits = LIMITS[seed % len(LIMITS)]
        world = self.stack.enter_context(simulated(seed, limits))
        Driver.__init__(self, world, Ledger(world, parties={"operator": Party(THE_OWNER)}))
        self.stack.enter_context(closing(self.ledger.db))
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

    # Reading, waking and cancelling

    @step(count=st.sampled_from([1, 2, 12]))
    def read_by_tool(self, count):
        self.read_some(count)

    @step()
    def read_by_api(self):
        for copy in self.some_copies(lambda copy: not self.ledger.parties[copy["recipient"]].machine):
            pair, reader = (copy["text"], copy["recipient"]), self.ledger.parties[copy["recipient"]].caller
            self.ledger.maybe_read.add(pair)
            # An operator may still look at cancelled mail, and so may its own sender.
            sees_anyway = reader.is_operator or self.ledger.letters[copy["text"]].sender.caller == reader
            self.write(
                lambda tx, reader=reader, copy=copy: inboxes.read(tx, reader, copy["run"], copy["name"]),
                lambda _, pair=pair, sees_anyway=sees_anyway: sees_anyway or self.ledger.read.add(pair),
            )

    @step(state=st.sampled_from(["uncertain", "uncertain", "adapter-submitted", "session-included"]))
    def report_as_an_adapter(self, state):
        """A joined agent's adapter submits whatever it manages to claim, even if it has claimed it before."""
        for copy in self.some_copies(
            lambda copy: copy["wake"] and not self.ledger.parties[copy["recipient"]].machine
        ):
            pair, agent = (copy["text"], copy["recipient"]), self.ledger.parties[copy["recipient"]].caller
            self.write(
                lambda tx, agent=agent, copy=copy: wake_claims.report(
                    tx, agent, copy["id"], Submitted("s", state)
                ),
                lambda _, pair=pair: state == "uncertain" and self.ledger.submitted.update([pair]),
            )

    @step(times=st.sampled_from([1, 2, 6]))
    def step_a_bridge(self, times):
        agent = self.pick(lambda each: each.runtime)
        for _ in range(times):
            self.step_bridge(agent)

    @step(paused=st.booleans())
    def pause_wakes(self, paused):
        self.write(lambda tx: wakes.change(tx, THE_OWNER, self.runs[-1], ChangeWakes(paused=paused)))

    @step()
    def cancel(self):
        for copy in self.some_copies(lambda copy: True):
            self.ledger.withdrawn.add((copy["text"], copy["recipient"]))
            self.write(lambda tx, copy=copy: deliveries.cancel(tx, THE_OWNER, copy["id"]))

    # Tasks

    @step(key=st.integers(0, 3))
    def race_for_a_task(self, key):
        """A key wins one task however often it is tried, and a task has a new owner only after a stop."""

        def won(agent, task):
            SEEN["claims"] += 1
            assert self.claims.setdefault((agent.name, key), task.id) == task.id
            owners = {name for (name, _), id in self.claims.items() if id == task.id}
            assert len(owners - self.ledger.stopped) <= 1

        run, maker = self.runs[-1], Caller("planner", "joined")  # no member, so it is sent no notice
        self.write(lambda tx: tasks.add(tx, maker, run, "Work", None, [], None))
        for agent in [each for each in self.ledger.parties.values() if each.run == run]:
            once = Once(agent.name, f"claim-{key}")
            self.request(claim(self.world.controller, agent.caller, run, None, once), partial(won, agent))

    # Agents and runs

    @step(event=st.sampled_from(["exit", "resume", "regrant", "launch", "stop", "reject-waiting"]))
    def change_an_agent(self, event):
        agent, controller = self.pick(lambda each: each.machine), self.world.controller
        if event == "exit" and is_running(agent.spool):
            end_process(LaunchFolder(agent.spool), attempts.latest(LaunchFolder(agent.spool)))
        elif event == "resume":
            self.request(lifecycle.resume(controller, THE_OWNER, agent.name, ResumeAgent()))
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

    @step(twin=st.booleans(), work=st.sampled_from([0, 3, 8]))
    def start_a_copy_of_the_hub(self, twin, work):
        (copies.start_a_twin if twin else copies.put_back_the_hub)(self, work)

    @step(fault=st.sampled_from([None, None, "overlaid", "crash", "helper killed"]))
    def put_back_a_spool(self, fault):
        copies.put_back_a_spool(self, fault)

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
