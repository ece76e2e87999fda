"""The real hub and both commands, run inside the test's own process.

Nothing is faked: the API has its sockets, actors and SQLite file, and a launched agent has its spool and its
node's helper. What is saved is the start of a Python process for the controller and for each command.
"""

import asyncio
import gc
import io
import json
import logging
import os
import secrets
import sys
import tempfile
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

import psutil
import uvloop
from loguru import logger

from runbus.cli.agent.main import main as agent_main
from runbus.cli.main import execute
from runbus.rules.joining import NewInvite
from runbus.server.process import run_hub
from runbus.store.db import statedir
from runbus.transport.http.settings import read_settings

from .hub import Hub, Result
from .joined import Shell
from .waiting import until


class InProcessHub(Hub):
    """A `Hub` whose controller is a thread. It has no `process`, and `kill` stops it in good order."""

    def start(self):
        self._running = ExitStack()
        # The node `local` takes its HOME and SHELL from the controller's environment.
        self._running.enter_context(patch.dict(os.environ, self.env))
        self._running.enter_context(_logging_to(self.folder / "serve.log"))
        ready = Future()
        self._ended = self._running.enter_context(ThreadPoolExecutor(1)).submit(
            uvloop.run, self._serve(ready)
        )
        if ready not in wait([ready, self._ended], return_when=FIRST_COMPLETED).done:
            self.kill()
        self.url = ready.result()
        return self

    async def _serve(self, ready):
        stopping, earlier = asyncio.Event(), _children()
        self._running.callback(partial(_tell, asyncio.get_running_loop(), stopping))
        settings = read_settings(self.state, host=None, port=None if self.url else 0, public_url=None)
        with statedir.hold(self.state) as database:
            await run_hub(self.state, database, settings, ready.set_result, stopping)
        # The loop must outlive the node's helper, to reap it.
        await asyncio.to_thread(until, lambda: not any(map(_is_helper, _children() - earlier)))

    def kill(self):
        self._running.close()
        self._ended.result()

    def runbus(self, *arguments, env=None, input="", cwd="."):
        return _call(lambda: execute(sys.argv[1:]), arguments, self.env | (env or {}), cwd, input)

    def new_api(self, folder):
        return Api(self, folder)


class Agent:
    """A joined or launched agent. Calling it runs `runbus-agent ... --json`, one call at a time."""

    def __init__(self, env, cwd, name=None):
        self.env, self.cwd, self.name = env, cwd, name

    def __call__(self, *arguments, input=""):
        return self.text(*arguments, "--json", input=input)

    def text(self, *arguments, input=""):
        """Run `runbus-agent` without `--json`."""
        return _call(agent_main, arguments, self.env, self.cwd, input)

    def mcp(self, tool, /, **arguments):
        """Call a tool through `runbus-agent mcp`. Return the answer's text, and whether it is an error."""
        params = {"name": tool, "arguments": arguments}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        reply = _call(agent_main, ["mcp"], self.env, self.cwd, request + "\n", _OpenUntilAnswered).ok
        assert "result" in reply, reply
        return reply["result"]["content"][0]["text"], reply["result"]["isError"]


class Api:
    """A new run on a hub, with its operator and the means to add agents."""

    def __init__(self, hub, folder):
        self.hub, self.operator, self._folder = hub, hub.client, Path(folder)
        self.run = self.operator.create_run(f"run-{secrets.token_hex(4)}").name

    def use_repository(self, clone, **options):
        """Go on in a new run that has this repository. `options` are those of `create_run`."""
        made = self.operator.create_run(f"run-{secrets.token_hex(4)}", repo=clone.path, **options)
        self.run = made.name
        return made

    def runbus(self, *arguments, **options):
        """Run `runbus ... --json` as the hub's owner."""
        return self.hub.runbus(*arguments, "--json", **options)

    def joined(self, label=None):
        """Return a new agent that has joined with an invite, over TCP."""
        shell = Shell(self._folder / secrets.token_hex(4))
        agent, invite = Agent(shell.env, shell.workspace), self.operator.invite(NewInvite(self.run)).invite
        flags = ["--label", label] if label else []
        agent.name = agent("join", "--hub", self.hub.url, "--invite", invite, *flags).ok["name"]
        return agent

    def launched(self, label=None):
        """Return a new agent that is launched on the node `local`, and works through its spool."""
        puppet = self.hub.puppet(self.run, label=label)
        return Agent(puppet.env, self.hub.home, puppet.name)


def _tell(loop, event):
    if not loop.is_closed():
        loop.call_soon_threadsafe(event.set)


def _children():
    return set(psutil.Process().children())


def _is_helper(process):
    try:
        return "runbus-helper" in process.cmdline()
    except psutil.Error:
        return process.is_running()  # it has ended, and may not be reaped yet


@contextmanager
def _logging_to(path):
    handler = logging.FileHandler(path)
    logging.root.addHandler(handler)
    sink = logger.add(handler, level="INFO", format="{message}")
    try:
        yield
    finally:
        logger.remove(sink)
        logging.root.removeHandler(handler)
        handler.close()


class _OpenUntilAnswered(io.BytesIO):
    """Standard input that ends only after a line of output, since an MCP server drops its waits then."""

    def readline(self, limit=-1):
        if not (line := super().readline(limit)):
            until(lambda: os.pread(1, 1, max(0, os.fstat(1).st_size - 1)) == b"\n", 90)
        return line


def _call(main, arguments, env, cwd, input, stdin=io.BytesIO):
    """Run a command's `main` with the arguments, environment, folder and streams of a process."""
    with ExitStack() as stack:
        out, err = stack.enter_context(tempfile.TemporaryFile("a+", buffering=1)), io.StringIO()
        stack.enter_context(patch.dict(os.environ, env, clear=True))
        stack.enter_context(patch("sys.argv", ["", *map(str, arguments)]))
        stack.enter_context(patch("sys.stdin", io.TextIOWrapper(stdin(input.encode()))))
        for each in (chdir(cwd), redirect_stdout(out), redirect_stderr(err)):
            stack.enter_context(each)
        stack.callback(os.close, stdout := os.dup(1))
        stack.callback(os.dup2, stdout, 1)
        os.dup2(out.fileno(), 1)  # the agent's command writes to the descriptor itself
        stack.callback(gc.unfreeze)  # and it freezes the heap, as a process that is about to end may
        try:
            status = main()
        except SystemExit as exit:
            status = exit.code
        out.seek(0)
        return Result(CompletedProcess(arguments, status, out.read(), err.getvalue()))
