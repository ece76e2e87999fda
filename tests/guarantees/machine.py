"""A simulated node: the real helper code over real files, behind wires that lose, hold and reorder frames."""

import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from runbus.node.archive import Archiver
from runbus.node.fence import Fenced
from runbus.node.greeting import recall, take_over
from runbus.node.helper import _as_refusal
from runbus.node.launch import attempts, templates
from runbus.node.launch.machine import this_machine
from runbus.node.launcher import Launcher
from runbus.node.layout import LaunchFolder, host_name
from runbus.node.watcher import Watcher
from runbus.rules.link.greeting import NodeInfo
from runbus.rules.link.launches import Resolved
from runbus.rules.link.ops import OPS
from runbus.rules.link.wire import Watched
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode, load, parse
from runbus.transport.ssh.pipe import Pipe


class Killed(BaseException):
    """The process that made this system call is gone."""


class Disk:
    """The spool code's system calls, any of which can be interrupted. `starts` counts agents' processes."""

    def __init__(self):
        self.starts = Counter()
        self._left, self._action = 0, None

    @contextmanager
    def interrupting(self, calls, action):
        """Run `action`, which may raise, just before one of the next calls."""
        self._left, self._action = calls, action
        try:
            yield
        finally:
            self._action = None

    def replacements(self):
        calls = ("open", "write", "rename", "link", "unlink", "lstat", "listdir")
        watched = {name: partial(self._call, getattr(os, name)) for name in calls}
        watched["urandom"] = lambda count: os.urandom(count)
        return {
            "runbus.node.disk.os": SimpleNamespace(**vars(os) | watched),
            "runbus.node.disk.sync_files": partial(self._call, lambda *descriptors: None),
            "runbus.node.engines.local.python_command": lambda *arguments: arguments,
            "runbus.node.engines.headless.ENGINE.spawn": self._start_process,
            "runbus.node.engines.local.end_all": end_process,
            "runbus.node.greeting.listing": list,
            "runbus.node.launch.attempts.is_alive": lambda launch, attempt: True,
        }

    def _call(self, function, *arguments, **options):
        self._left -= 1
        if self._action and self._left < 0:
            action, self._action = self._action, None
            action()
        return function(*arguments, **options)

    def _start_process(self, launch, record, number, command):
        """What a runner does before it runs the agent's command."""
        self._action = None
        if attempts.claim(launch, attempts.Attempt(number, host_name(), "ready", machine=this_machine())):
            self.starts[launch.spool.agent, number] += 1


def is_running(spool):
    launch = LaunchFolder(spool)
    return os.path.exists(launch.attempts) and attempts.process(launch).state == "ready"


def end_process(launch, attempt):
    if attempt:
        attempts.update(launch, replace(attempt, state="exited", exit_code=0))


class Wire(Pipe):
    """One connection, and the helper at its far end. That can outlive the controller's end."""

    def __init__(self, machine):
        super().__init__()
        self.machine = machine
        self.requests, self.replies = [], []
        self.held = set()  # of "requests" and "replies"
        self.serving = False
        self.watcher = self.fence = None
        self.handlers = {"Recall": partial(recall, str(machine.folder)), "Hello": self._hello}
        self.alive = True

    def write(self, data):
        if self.alive:
            self.requests += [parse(line) for line in data.splitlines()]

    def hang_up(self):
        """What is on its way to the helper may yet arrive, much later."""
        self.ended = self.ended or "hung up"
        self.held = {"requests", "replies"}
        # A helper that is never greeted in time ends with its connection.
        if not (self.watcher and self.requests) and not self.serving:
            self.kill()

    def cut(self, loop):
        loop.call_soon(self._end, "the wire was cut")

    def kill(self):
        self.alive, self.requests = False, []
        if self.watcher:
            self.watcher._fifo.close()
            self.watcher = None

    def choices(self, loop):
        choices = []
        if self.replies and "replies" not in self.held:
            choices.append(lambda: loop.call_soon(self.on_data, self.replies.pop(0)))
        if not self.alive and not self.ended and not self.replies:
            choices.append(partial(self.cut, loop))
        if self.alive and not self.serving:
            if "requests" not in self.held:
                choices += [partial(self._serve, frame) for frame in self.requests]
            if self.watcher and self.watcher._watches and not self.ended:
                self.watcher._read_fifo(0)
                if self.watcher._to_check or self.watcher._challenges:
                    choices.append(self._look)
        return choices

    def rescan(self):
        """Time has passed: every spool is looked at, and an open watch gets its heartbeat."""
        if self.watcher:
            self.watcher._rescan()
            while self.watcher._watches:
                self.watcher._watches.popleft()[1](Watched([]))

    def _look(self):
        try:
            self.watcher._look()
        except Fenced:
            self.kill()

    def _serve(self, frame):
        self.requests.remove(frame)
        name, reply = frame["op"], partial(self._reply, frame)
        op = load(OPS[name], frame["args"])
        if name == "Watch":
            self.watcher.watch(op, lambda watched: reply(result=watched))
            return
        self.serving = True
        try:
            with self.machine.faults(self, name):
                result = self.handlers[name](op)
            reply(result=result)
        except (Killed, Fenced):
            self.kill()
        except Exception as error:
            if self.fence and not os.path.isdir(self.fence.staging):
                self.kill()
            elif isinstance(error, Refusal | OSError):
                reply(**_as_refusal(error).document())
            else:
                raise
        finally:
            self.serving = False

    def _hello(self, op):
        self.fence, marker = take_over(str(self.machine.folder), op)
        self.machine.home = self.fence.home
        self.watcher, launcher = Watcher(self.fence, marker), Launcher(self.fence, marker)
        self.handlers = {
            "Exchange": self.watcher.exchange,
            "Refill": self.watcher.refill,
            "Resolve": lambda op: Resolved("/bin/true", "/", "/bin"),
            "Start": launcher.start,
            "Stop": launcher.stop,
            "KeepTemplates": partial(templates.keep, self.fence),
            "Tail": lambda op: "",
            **Archiver(self.fence).handlers(),
        }
        return NodeInfo("host", "3.9")

    def _reply(self, request, **outcome):
        self.replies.append(self.machine.meddle(request, encode({"id": request["id"], **outcome})) + b"\n")


class Machine:
    """`trap` interrupts the next request that makes enough system calls. `meddle` rewrites replies."""

    def __init__(self, folder, disk):
        self.folder, self._disk = folder, disk
        self.home = self.trap = None
        self.wires = []
        self.reachable = True
        self.meddle = lambda request, reply: reply

    def accept(self):
        if not self.reachable:
            raise Refusal("node-unreachable", "There is no route.")
        self.wires = [*(each for each in self.wires if each.alive or not each.ended), Wire(self)]
        return self.wires[-1]

    def choices(self, loop):
        return [choice for each in self.wires for choice in each.choices(loop)]

    def rescan(self):
        for each in self.wires:
            each.rescan()

    def release(self):
        """Whatever was held up arrives now."""
        for each in self.wires:
            each.held = {"replies"} if each.ended else set()

    def forget_controller(self):
        for each in self.wires:
            each.hang_up()

    def reboot(self):
        for each in self.wires:
            each.kill()

    @contextmanager
    def faults(self, served, name):
        if not self.trap or name in ("Recall", "Hello"):
            yield
            return
        calls, action = self.trap

        def spring():
            self.trap = None
            action(served)

        with self._disk.interrupting(calls, spring):
            yield
