import asyncio

import psutil
import pytest

from runbus.rules.limits import Limits
from runbus.services.controller import Controller
from runbus.store.db import statedir
from runbus.transport.ssh.dialer import SshDialer
from support.waiting import until


class Meddler(SshDialer):
    """Dials the real helper. `meddle` sees each request and its result, and returns the result to pass on."""

    def __init__(self):
        super().__init__()
        self.dials = 0
        self.meddle = lambda op, result: result

    async def dial(self, *arguments):
        link = await super().dial(*arguments)
        self.dials += 1
        call = link.call

        async def meddled(op, timeout):
            result = await call(op, timeout)
            return self.meddle(op, result)

        link.call = meddled
        return link


@pytest.fixture
async def controller(tmp_path, monkeypatch):
    """The actors, in this process and with no API in front."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/sh")
    others, deaths = set(psutil.Process().children()), []
    statedir.migrate(tmp_path / "db")
    running = Controller(tmp_path / "db", Limits(), Meddler(), None)
    await running.start(str(tmp_path / "local"), lambda: deaths.append("supervisor"))
    running.connect_nodes()
    await running.node("local")
    yield running
    await running.stop()
    # The loop must outlive the helpers, to reap them.
    await asyncio.to_thread(until, lambda: set(psutil.Process().children()) <= others)
    assert not deaths
