"""Moving blobs to and from a real helper, over OpenSSH and over a local pipe."""

import asyncio
import hashlib
import os
import random
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runbus.actors.link import Pull, Push, Route
from runbus.rules.link.greeting import Hello
from runbus.rules.link.transfer import EndPush, NodePath
from runbus.rules.refusal import Refusal
from runbus.transport.ssh.transfers import SMALL_BYTES
from support.sshd import Relay

MIB = 2**20


class Ends:
    """A controller's folder and a node's, with the spool `ada`, and a link between them."""

    def __init__(self, desk, route):
        self.desk, self.route = desk, replace(route, node_dir=str(desk.folder / "node"))
        self.here, self.home = desk.folder / "controller", desk.folder / "node/hub/node"
        self.spool = self.home / "spools/ada"
        self.here.mkdir()

    async def connect(self):
        self.link = await self.desk.dialer.dial(self.route)
        self.desk.callback(self.link.close)
        await self.link.call(Hello("hub", "node"), 60)
        self.spool.mkdir(parents=True, exist_ok=True)
        return self

    def job(self, kind, size, name="blob"):
        """Write a source, and return the job that moves it."""
        data = random.Random(size).randbytes(size)
        digest = hashlib.sha256(data).hexdigest()
        if kind is Push:
            (self.here / name).write_bytes(data)
            return Push(str(self.here / name), size, digest, NodePath.in_spool("ada", f"in/{name}"))
        (self.spool / name).write_bytes(data)
        target = str(self.here / f"{name}.pulled")
        return Pull(NodePath.in_spool("ada", name), size, digest, target, f"{target}.partial")

    def source(self, job):
        return Path(job.source) if isinstance(job, Push) else self.spool / job.source.name

    def target(self, job):
        return self.spool / job.target.name if isinstance(job, Push) else Path(job.target)

    def partial(self, job):
        return self.home / "partials" / job.sha256 if isinstance(job, Push) else Path(job.partial)

    def has_arrived(self, job):
        is_whole = self.target(job).read_bytes() == self.source(job).read_bytes()
        return (
            is_whole and self.target(job).stat().st_mode & 0o777 == 0o600 and not self.partial(job).exists()
        )

    async def refusal(self, job):
        with pytest.raises(Refusal) as refused:
            await self.link.transfer(job)
        return refused.value.code

    def kill_helper(self):
        for process in psutil.Process().children(recursive=True):
            if process.is_running() and "runbus-helper" in process.as_dict(["cmdline"], [])["cmdline"]:
                process.send_signal(signal.SIGKILL)


@pytest.fixture
async def local(desk):
    ends = await Ends(desk, Route(None)).connect()
    yield ends
    ends.link.close()
    await ends.link._pipe.wait_ended()


@pytest.fixture
async def far(desk):
    """The server allows one session, which is all that transfers may need."""
    server = desk.sshd("MaxSessions 1")
    relay = desk.enter_context(Relay(server.port))
    ends = Ends(desk, desk.route(server, target=relay.target, python=shutil.which("python3.9")))
    ends.relay = relay
    return await ends.connect()


both_ways = pytest.mark.parametrize("kind", [Pull, Push])


def once_past(held, action):
    """Return a progress function that calls `action` when so many bytes have moved."""
    actions = [action]
    return lambda now: now >= held and actions and actions.pop()()


async def test_blobs_of_every_size_move_both_ways_at_once_as_raw_bytes(far):
    sizes = [0, 1, SMALL_BYTES, SMALL_BYTES + 1, 5 * MIB + 7, *range(2, 20)]
    jobs = [far.job(kind, size, f"f{size}") for kind in (Pull, Push) for size in sizes]
    before = dict(far.relay.passed)
    await asyncio.gather(*map(far.link.transfer, jobs))
    assert all(map(far.has_arrived, jobs))
    assert all(far.relay.passed[way] - before[way] < 1.05 * sum(sizes) for way in before)


@both_ways
async def test_a_transfer_goes_on_after_each_kind_of_interruption(far, kind):
    job, way = far.job(kind, 48 * MIB), "up" if kind is Push else "down"
    for number, interrupt in enumerate([far.relay.cut, far.kill_helper, lambda: far.link.close()], 1):
        assert (
            await far.refusal(replace(job, progress=once_past(number * 10 * MIB, interrupt))) == "link-lost"
        )
        assert not far.target(job).exists()
        await far.connect()
    task = asyncio.create_task(
        far.link.transfer(replace(job, progress=once_past(38 * MIB, lambda: task.cancel())))
    )
    await asyncio.wait([task])
    assert task.cancelled() and not far.target(job).exists()
    await far.link.transfer(job)
    assert far.has_arrived(job) and far.relay.passed[way] < 1.5 * job.size


@both_ways
async def test_a_small_blob_passes_a_large_one(local, kind):
    large, others = local.job(kind, 64 * MIB), [local.job(kind, size, f"f{size}") for size in (9, MIB)]
    moving = asyncio.Event()
    task = asyncio.create_task(local.link.transfer(replace(large, progress=once_past(1, moving.set))))
    await moving.wait()
    await asyncio.gather(*map(local.link.transfer, others))
    assert not task.done()
    await task


@both_ways
@pytest.mark.parametrize("size", [100, MIB])
async def test_a_damaged_start_is_replaced_and_a_wrong_source_is_refused(local, kind, size):
    job = local.job(kind, size)
    local.partial(job).parent.mkdir(exist_ok=True)
    local.partial(job).write_bytes(bytes(size // 2))
    await local.link.transfer(job)
    assert local.has_arrived(job)

    local.target(job).unlink()
    for wrong in (bytes(size), bytes(size - 1), bytes(size + 1)):
        local.source(job).write_bytes(wrong)
        assert await local.refusal(job) == "bad-source"
    local.source(job).unlink()
    assert await local.refusal(job) == "bad-source"
    assert not local.target(job).exists()


async def test_a_pull_needs_the_bytes_even_if_its_target_has_them(local):
    job = local.job(Pull, 100)
    await local.link.transfer(job)
    local.source(job).write_bytes(bytes(100))
    assert await local.refusal(job) == "bad-source"


async def test_a_repeated_push_moves_nothing_unless_the_file_has_changed(local):
    job, seen = local.job(Push, MIB), []
    await asyncio.gather(local.link.transfer(job), local.link.transfer(replace(job, progress=seen.append)))
    assert seen == [MIB]
    local.target(job).write_bytes(bytes(MIB))
    await local.link.transfer(job)
    assert local.has_arrived(job)


async def test_only_a_regular_file_is_pulled_and_no_link_is_followed(local):
    job = local.job(Pull, 100)
    (local.spool / "link").symlink_to("blob")
    (local.spool / "linked").symlink_to(".")
    (local.spool / "folder").mkdir()
    os.mkfifo(local.spool / "fifo")
    for name in ("link", "linked/blob", "folder", "fifo"):
        assert await local.refusal(replace(job, source=NodePath.in_spool("ada", name))) == "bad-source"
    assert await local.refusal(replace(job, source=NodePath.in_spool("ada", "../ada/blob"))) == "invalid"


async def test_a_push_writes_through_no_link_and_makes_no_spool(local):
    job, outside = local.job(Push, 100), local.desk.folder / "outside"
    outside.mkdir()
    assert await local.refusal(replace(job, target=NodePath.in_spool("gone", "blob"))) == "bad-target"
    (local.spool / "in").symlink_to(outside)
    assert await local.refusal(job) == "bad-target"
    (local.spool / "in").unlink()
    local.target(job).mkdir(parents=True)
    assert await local.refusal(job) == "bad-target"
    local.target(job).rmdir()
    local.target(job).symlink_to(outside / "blob")
    await local.link.transfer(job)
    assert local.has_arrived(job) and not os.listdir(outside)


async def test_each_full_disk_has_a_refusal_of_its_own(local):
    size = shutil.disk_usage(local.here).free + 2**30
    for kind, code in ((Pull, "storage"), (Push, "node-storage")):
        job = replace(local.job(kind, 0), size=size)
        os.truncate(local.source(job), size)  # sparse
        assert await local.refusal(job) == code
        local.source(job).unlink()
        assert not local.partial(job).exists()


async def test_a_fenced_helper_places_nothing(local):
    job, old = local.job(Push, 100), local.link
    await local.connect()
    with pytest.raises(Refusal) as refused:
        await old.transfer(job)
    assert refused.value.code == "link-lost" and not local.target(job).exists()


async def test_the_node_drops_a_start_that_is_discarded_or_abandoned(local):
    folder = local.home / "partials"
    folder.mkdir()
    for name, days in (("discarded", 0), ("abandoned", 8), ("recent", 6)):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86_400,) * 2)
    await local.link.call(EndPush("discarded", discard=True), 60)
    await local.link.transfer(local.job(Push, 1))
    assert os.listdir(folder) == ["recent"]
