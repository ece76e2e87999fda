"""The faults, and their schedule. Each fault returns whether it was seen to hit something."""

import json
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil

from .drain import drain
from .rig import Crew, Rig, command
from .team import Team
from .traffic import Traffic

# Longer than the controller's deadline for a request, so that it must notice a dead link by itself.
_LONG_LIFE = 50
_YEAR = 365 * 24 * 3600


def kill_controller(rig, crew, dice):
    """It may well have to start again on a full disk. It may refuse that, but not for good."""
    assert rig.hub.process.poll() is None, f"The controller ended by itself: {rig.hub.log()[-2000:]}"
    for _ in range(30):
        try:
            rig.hub.restart()
            return True
        except KeyError:  # it printed a refusal in place of its URL
            assert rig.hub.process.wait(30) == 1
            print("The controller refused to start, and is started again.")
    raise AssertionError("The controller does not start.")


def fill_controller_disk(rig, crew, dice):
    def failures():
        return rig.hub.log().count("A commit failed")

    before = failures()
    with rig.disk.full():
        crew.within(4, lambda: failures() > before)
        crew.stopping.wait(dice.uniform(0, 1.5))
    return failures() > before


def kill_helper(node, crew, dice):
    for helper in crew.within(2, node.helpers):
        with suppress(psutil.NoSuchProcess):
            helper.kill()
            return True
    return False


def kill_sshd(node, crew, dice):
    hit = bool(node.sessions())
    node.sshd.stop()
    crew.stopping.wait(dice.uniform(0, 0.3))
    node.start_sshd()
    return hit


def partition(node, crew, dice):
    """Every packet is dropped, in one direction or both."""
    near, far = "tc", f"tc -n {node.name}"
    ends, dropped = dice.choice([[near], [far], [near, far]]), 0
    for tc in ends:
        command(f"{tc} qdisc add dev {node.name} root pfifo limit 0")
    crew.stopping.wait(dice.uniform(0.3, 3))
    for tc in ends:
        dropped += json.loads(command(f"{tc} -s -j qdisc show dev {node.name}"))[0]["drops"]
        command(f"{tc} qdisc del dev {node.name} root")
    return dropped > 0


def half_open(node, crew, dice):
    """One connection goes dead with no word to either end, while new ones work.

    It comes back only once it has been replaced, so what was stuck in it can reach an outdated helper.
    """
    requests, replies = ("ip", "sport"), (f"ip -n {node.name}", "dport")
    ends, port = dice.choice([[requests], [replies], [requests, replies]]), max(node.connections(), default=0)
    if not port:
        return False
    rules = [(ip, f"ipproto tcp {side} {port} blackhole") for ip, side in ends]
    for ip, rule in rules:
        command(f"{ip} rule add {rule}")
    waiting = []

    def replaced():
        connections = node.connections()
        waiting.append(connections.get(port, 0))
        return connections and port not in connections

    crew.within(2 * _LONG_LIFE, replaced)
    crew.stopping.wait(1)
    for ip, rule in rules:
        command(f"{ip} rule del {rule}")
    return any(map(all, zip(waiting, waiting[1:], waiting[2:], strict=False)))  # stuck, not just in flight


def skew_clock(node, crew, dice):
    offset = dice.choice([-1, 1]) * dice.randint(5, dice.choice([600, 86_400, 10 * _YEAR]))
    wanted = time.time() - time.monotonic() + offset
    sent_since = _said_from_now(node, lambda kind, fact, *_: kind == "clock" and abs(fact - wanted) < 1)
    node.set_clock(offset)
    return crew.within(4, sent_since)


def fill_node_disk(node, crew, dice):
    refused = _said_from_now(node, lambda kind, *facts: kind == "refused" and "No space" in facts[1])
    with node.disk.full():
        crew.stopping.wait(dice.uniform(0.3, 2))
    return refused()


def _said_from_now(node, fits):
    marks = [(journal, journal.size()) for journal in node.journals]
    return lambda: any(
        fits(*entry) for journal, mark in marks for entry in journal.entries(mark) if entry[1:]
    )


_ON_LINK = [kill_helper] * 3 + [kill_sshd] * 2 + [partition] * 3 + [half_open]
_ON_HOST = [skew_clock, fill_node_disk]
_KINDS = [
    each.__name__ for each in (kill_controller, fill_controller_disk, *dict.fromkeys(_ON_LINK), *_ON_HOST)
]


def chaos(seed, seconds, faults, messages, rate, nodes, work):
    """Runs until the goals are met and every kind of fault has hit, or the time is up."""
    rig = Rig(nodes)
    team, traffic, crew, outcomes = Team(rig, seed), Traffic(rig, seed, rate), Crew(rig.errors), []

    def lane(name, target, deck, pause, ready=lambda: True):
        """Lanes overlap freely. The seed fixes each one's order of faults and their sizes."""
        dice = Random(f"{seed} {name}")
        while True:
            for fault in dice.sample(deck, len(deck)):
                crew.within(_LONG_LIFE, ready)
                if crew.stopping.wait(pause(dice)):
                    return
                outcomes.append((fault.__name__, bool(fault(target, crew, dice))))

    def lifetime(dice):
        return _LONG_LIFE if dice.random() < 0.1 else dice.uniform(2, 22)

    def uptime(dice):
        """Now and then long enough for work of many steps, so that a fault can hit a late one."""
        return dice.uniform(4, 12) if dice.random() < 0.15 else dice.uniform(0, 2)

    crew.start(lane, "controller", rig, [kill_controller], lifetime)
    crew.start(lane, "controller disk", rig, [fill_controller_disk], lambda dice: dice.uniform(2, 24))
    for node in rig.nodes:
        crew.start(lane, f"{node.name} link", node, _ON_LINK, uptime, node.connections)
        crew.start(lane, f"{node.name} host", node, _ON_HOST, lambda dice: dice.uniform(1, 11))

    def hits():
        return Counter(kind for kind, hit in outcomes.copy() if hit)

    def reached():
        all_hit = hits().total() >= faults and len(hits()) == len(_KINDS)
        return all_hit and traffic.stored() >= messages and min(team.done().values()) >= work

    began = time.monotonic()
    while (left := began + seconds - time.monotonic()) > 0 and not (
        rig.errors or crew.within(min(60, left), reached)
    ):
        print(f"{time.monotonic() - began:4.0f} s: {hits().total():,} faults, {traffic.stored():,} messages")
    crew.stop()

    print(f"{hits().total():,} faults hit in {time.monotonic() - began:.0f} s:")
    for kind in _KINDS:
        print(f"  {kind:21} {hits()[kind]:4} of {sum(name == kind for name, _ in outcomes):4} tried")
    print(f"The controller gave up on {rig.hub.log().count('got no answer in')} silent links by itself.")
    print("Done under those faults:", *(f"  {what:26} {n:4}" for what, n in team.done().items()), sep="\n")
    has_worked = min(team.done().values()) >= work
    drain(rig, team, traffic)
    if not (has_worked and reached()):
        goal = f"{faults:,} faults of all kinds, {messages:,} messages, and {work} of each kind of work"
        rig.errors.append(f"short of the goal: {goal}")
    return rig
