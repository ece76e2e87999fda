"""A launched agent whose runtime is played by the test. The bridge, helper and hub are the real ones.

The agent's command is a script that the ACP adapter finds no use for, so its runner starts no bridge.
A thread here runs one in its place for each attempt, with the `StandIn` as the runtime.
"""

import os
import signal
import threading
import time
from collections import deque
from contextlib import contextmanager
from itertools import count

from runbus.node.adapters.adapter import RuntimeStatus, wake_bridge
from runbus.node.adapters.spool_queue import run_bridge
from runbus.node.launch import attempts
from runbus.node.launch.binding import SessionBinding
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.link.reports import CallUsage, Prompt, PromptClosed, Report, TurnReport
from runbus.rules.requests import NewLaunch

from .in_process import Agent
from .processes import variables
from .waiting import until

_SCRIPT = """#!/bin/sh
[ "$1" = --help ] && exit
trap 'exit 0' USR1; trap 'exit 1' TERM
echo $$ > "$0.pid"; env -0 > "$0.tmp"; mv "$0.tmp" "$0.env"
sleep 600 & trap "kill $!" EXIT
wait
"""


class StandIn(Agent):
    """Call it as any `Agent`. Mail starts a turn or joins the running one, until the test ends that.

    `heard` has the text of each submission, `answers` each answer that was taken, and `interrupts` the number
    of turns that were interrupted. If `error` is set, answers and interrupts raise it.
    """

    def __init__(self, hub, run, folder, label=None, **options):
        self.heard, self.answers, self.interrupts, self.error = [], [], 0, None
        self._busy, self._prompts, self.unread_reports, self._numbers = False, set(), deque(), count(1)
        self._lock, self._stepping, self._closed = threading.RLock(), threading.Lock(), threading.Event()
        self._stalling = False
        folder.mkdir()
        self._program = folder / "gemini"
        self._program.write_text(_SCRIPT)
        self._program.chmod(0o700)
        request = NewLaunch(
            options.pop("node", "local"), [str(self._program)], label=label, headless=True, **options
        )
        name = hub.client.launch(run, request).name
        super().__init__(self.variables(), hub.home, name)
        self.launch = LaunchFolder(Spool(self.env["RUNBUS_SPOOL"]))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        until(lambda: hub.client.agent(name).presence == "idle")

    # What the test does

    def report(self, key=None, **fact):
        """Report one fact, such as `turn=TurnReport(...)`, and return the report."""
        report = Report(key or f"{self.name}-{next(self._numbers)}", time.time(), **fact)
        self.unread_reports.append(report)
        wake_bridge(self.env)
        return report

    def start_turn(self):
        with self._lock:
            if not self._busy:
                self._busy = True
                self.report(turn=TurnReport("started"))

    def finish(self, words=None):
        self._end_turn(TurnReport("completed", words))

    def fail(self, failure="other", words="It failed.", retry_at=None):
        self._end_turn(TurnReport("failed", words, failure, retry_at))

    def ask(self, tool="Bash", detail="make", questions=()):
        """Open a prompt, and return its id."""
        with self._lock:
            self.start_turn()
            self._prompts.add(prompt := f"prompt-{next(self._numbers)}")
            self.report(prompt=Prompt(prompt, tool, detail, list(questions)))
        return prompt

    def close_prompt(self, prompt, how="elsewhere"):
        """Close a prompt, as an answer in the terminal does."""
        with self._lock:
            self._prompts.remove(prompt)
            self.report(closed=PromptClosed(prompt, how))

    def use(self, model, input, output, key=None, **more):
        self.report(key, usage=CallUsage(model, input, output, **more))

    def settle(self):
        """Wait until the hub has committed every report so far."""
        until(lambda: not self.unread_reports)
        with self.stalled():
            until(lambda: not (os.path.isdir(self.launch.reports) and os.listdir(self.launch.reports)))

    @contextmanager
    def stalled(self):
        """Hold the bridge between two steps."""
        self._stalling = True
        wake_bridge(self.env)
        with self._stepping:
            self._stalling = False
            yield

    def variables(self):
        """Return the environment of the latest start."""
        return variables(self._program.with_suffix(".env"))

    def exit(self, *, cleanly=False):
        """Have the agent's process exit with 1, or with 0."""
        os.kill(
            int(self._program.with_suffix(".pid").read_text()), signal.SIGUSR1 if cleanly else signal.SIGTERM
        )

    def close(self):
        self._closed.set()
        wake_bridge(self.env)
        self._thread.join()

    # The runtime, as the bridge sees it

    def look(self):
        return RuntimeStatus(
            "session", "approval" if self._prompts else "busy" if self._busy else "idle", True
        )

    def submit(self, submission):
        self.start_turn()
        self.heard.append(submission.text)

    def proves(self, submission):
        return submission.text in self.heard

    def reports(self):
        with self._lock:
            return [self.unread_reports.popleft() for _ in range(len(self.unread_reports))]

    def answer(self, answer):
        with self._lock:
            if self.error:
                raise self.error
            if is_open := answer.prompt in self._prompts:
                self.answers.append(answer)
                self.close_prompt(answer.prompt, "taken")
            return is_open

    def interrupt(self):
        with self._lock:
            if self.error:
                raise self.error
            if ran := self._busy:
                self.interrupts += 1
                self._end_turn(TurnReport("interrupted"))
            return ran

    def _end_turn(self, turn):
        with self._lock:
            self.start_turn()
            for prompt in list(self._prompts):
                self.close_prompt(prompt)
            self._busy = False
            self.report(turn=turn)

    def _run(self):
        while not self._closed.wait(0.02) and not os.path.exists(self.launch.stopped):
            process = attempts.process(self.launch)
            if process.inbox_only and process.state == "ready":
                self._run_attempt(process.attempt)

    def _run_attempt(self, attempt):
        def goes_on():
            self._stepping.release()
            until(lambda: not self._stalling)
            self._stepping.acquire()
            latest = os.path.isdir(self.launch.attempts) and attempts.process(self.launch)
            return (
                not self._closed.is_set()
                and latest
                and latest.attempt == attempt
                and latest.state != "exited"
            )

        SessionBinding(self.launch, attempt).admits("session")
        with self._stepping:
            run_bridge(self.launch, attempt, self, goes_on)
        self._busy = False
        self._prompts.clear()
