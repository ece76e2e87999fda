"""Attachments between launched agents: what waits for them, what does not, and what survives a kill."""

import os
import random
import shutil
import subprocess
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path

import psutil

from runbus.node.layout import Spool
from runbus.node.notify_fifo import notify_helper
from runbus.rules.mail import TRANSFERRING
from runbus.store.agents.arrivals import ON_THEIR_WAY
from support.disks import fill, small_disk
from support.far_node import far_node
from support.hub import BIN, Hub, note
from support.waiting import until

MIB = 2**20
_items = count(10)


def blob(size, seed=0):
    return random.Random(seed).randbytes(size)


def post(agent, data, *to, copy=None, name="data.bin", **fields):
    """Write an item with one file, as a program might. `copy` makes the spool's copy in its own way."""
    item, digest = f"{next(_items):020}", sha256(data).hexdigest()
    (copy or (lambda path: path.write_bytes(data)))(agent.spool / f"outgoing/{item}.{digest}")
    files = [{"name": name, "size": len(data), "sha256": digest}]
    draft = {"key": item, "type": "note", "body": {"text": name}, "to": to, "attachments": files}
    agent.drop(f"{item}.json", draft | fields)
    notify_helper(Spool(str(agent.spool)))
    return item


def refusal(agent, item):
    return until(lambda: [each for each in agent.mail.rejects() if each.id == item])[0]


def received(agent, text):
    """Wait for the message with this text, and return the path of its file."""
    (message,) = until(lambda: [each for each in agent.mail.inbox() if each.body["text"] == text])
    return Path(message.attachments[0].path)


def unread(agent):
    return [each.body["text"] for each in agent.mail.inbox()]


def size_of(folder):
    with suppress(FileNotFoundError):
        return sum(each.stat().st_size for each in folder.iterdir())
    return 0


def receipt(hub, run, text):
    (message,) = until(lambda: [each for each in hub.client.log(run) if each.body["text"] == text])
    return hub.client.receipts(run, message=message.id)[0]


def kill_helper(node):
    for process in psutil.Process(node.sshd._process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "runbus-helper" in process.cmdline():
                process.kill()


def test_a_file_arrives_once_and_whole_though_everything_is_killed_on_its_way(hub, run, tmp_path):
    data = blob(64 * MIB)
    (source := tmp_path / "model.bin").write_bytes(data)
    with far_node(hub, "a", tmp_path / "a") as a, far_node(hub, "b", tmp_path / "b") as b:
        ada, bob = hub.puppet(run, "a"), hub.puppet(run, "b")
        a.relay.hold_at["down"] = b.relay.hold_at["up"] = 12 * MIB
        command = ["runbus-agent", "send", "--to", bob.name, "model", "--attach", source]
        with subprocess.Popen(command, env=ada.env, stdout=subprocess.DEVNULL) as sender:
            until(lambda: size_of(hub.state / "incoming") or sender.poll() is not None)
            assert sender.poll() is None
            sender.kill()
        source.write_bytes(b"edited since")

        partials = bob.spool.parents[1] / "partials"
        for node, way, folder in ((a, "down", hub.state / "incoming"), (b, "up", partials)):
            held = 0
            for fault in (lambda node=node: kill_helper(node), lambda: None, hub.kill):
                until(lambda: node.relay.passed[way] >= node.relay.hold_at[way])  # noqa: B023
                until(lambda: held + 6 * MIB < size_of(folder) < len(data))  # noqa: B023
                held = size_of(folder)
                assert bob.mail.inbox() == []
                assert list(hub.states(run).values()) == ([] if node is a else ["host-stored"])
                node.relay.refusing = True
                fault()
                node.relay.cut()
                node.relay.hold_at[way] += 100 * MIB if fault == hub.kill else 12 * MIB
                node.relay.refusing = False
            hub.start()

        assert received(bob, "model").read_bytes() == data
        assert hub.texts(run) == unread(bob) == ["model"]
        # Starting over even once would have cost 12 MiB more.
        assert max(a.relay.passed["down"], b.relay.passed["up"]) < len(data) + 11 * MIB
        until(lambda: ada.files("outgoing") == ada.files("outbox") == [])
        assert size_of(hub.state / "incoming") == size_of(partials) == 0


def test_naming_a_hash_gives_nothing_even_on_the_recipients_node(shared, room):
    ada, bob, eve = (shared.puppet(room) for _ in range(3))
    secret, unknown = blob(5000, 1), blob(5000, 2)
    post(ada, secret, bob.name, name="secret")
    path = received(bob, "secret")

    tries = [
        post(eve, secret, eve.name, copy=lambda _: None),
        post(eve, unknown, eve.name, copy=lambda _: None),
        post(eve, secret, eve.name, copy=lambda copy: copy.write_bytes(unknown)),
        post(eve, secret, eve.name, copy=lambda copy: copy.symlink_to(path)),
        post(eve, secret, eve.name, copy=os.mkfifo),
    ]
    refusals = {(each.code, each.message) for each in (refusal(eve, item) for item in tries)}
    assert [code for code, _ in refusals] == ["bad-attachment"]  # and in the same words

    # Nor does the helper read or delete through a link in place of the folder.
    until(lambda: eve.files("outgoing") == [])
    (eve.spool / "outgoing").rmdir()
    (eve.spool / "outgoing").symlink_to(ada.spool / "outgoing")
    assert refusal(eve, post(eve, secret, eve.name)).code == "bad-attachment"
    until(lambda: eve.files("outbox") == [])
    assert len(ada.files("outgoing")) == 1
    assert eve.mail.inbox() == []
    assert shared.texts(room) == ["secret"]

    post(bob, secret, eve.name, copy=lambda _: None, name="passed on")
    assert received(eve, "passed on").read_bytes() == secret


def test_a_sender_goes_on_while_its_file_moves_and_a_stop_drains_it(shared, room, node):
    ada, bob, eve = shared.puppet(room, node.name), shared.puppet(room), shared.puppet(room, node.name)
    data, before = blob(48 * MIB, 3), node.relay.passed["down"]
    assert "nobody-here" in refusal(ada, post(ada, data, "nobody-here")).message
    assert node.relay.passed["down"] - before < MIB

    node.relay.slow = True
    post(ada, data, bob.name, name="first")
    ada.drop(f"{next(_items):020}.json", {"key": "k", **vars(note("second", bob.name))})
    until(lambda: shared.client.agent(ada.name).waiting == TRANSFERRING)
    sent = eve.mail.send(note("meanwhile", ada.name)).sent
    ada.mail.read(sent.id)
    shared.reaches(room, sent, "tool-read")
    assert ada.mail.client.agents()
    assert not [each for each in shared.client.status().warnings if "held in its outbox" in each]
    with subprocess.Popen(
        [BIN / "runbus", "agent", "stop", ada.name], env=shared.env, stdout=subprocess.DEVNULL
    ):
        until(lambda: not ada.processes())
        assert shared.texts(room) == ["meanwhile"]
        node.relay.slow = False
    shared.becomes(ada.name, "stopped")
    assert shared.texts(room) == ["meanwhile", "first", "second"]
    assert received(bob, "first").read_bytes() == data
    assert ada.files("outgoing") == []


def test_a_large_file_holds_up_neither_mail_nor_a_cancel_nor_a_stop_and_crosses_once(shared, room, node):
    ada, (bob, cy, dee) = shared.puppet(room), (shared.puppet(room, node.name) for _ in range(3))
    data, before = blob(48 * MIB, 4), node.relay.passed["up"]
    node.relay.slow = True
    post(ada, data, dee.name, name="withdrawn")
    until(lambda: receipt(shared, room, "withdrawn").detail == ON_THEIR_WAY)
    post(ada, data, bob.name, cy.name, dee.name, name="large")
    post(ada, b"small", bob.name, name="small")
    assert received(bob, "small").read_bytes() == b"small"
    shared.client.cancel(receipt(shared, room, "withdrawn").id)
    assert shared.client.stop_agent(dee.name).state == "stopped"
    assert unread(bob) == ["small"]

    node.relay.slow = False
    copies = [received(each, "large") for each in (bob, cy)]
    assert unread(bob) == ["large", "small"]
    post(ada, data, bob.name, name="again")
    copies.append(received(bob, "again"))
    assert node.relay.passed["up"] - before < len(data) + 8 * MIB
    assert not list((dee.spool.parents[1] / "launches" / dee.name).glob("*/*/large"))

    for copy in copies:
        assert copy.read_bytes() == data
        copy.write_bytes(b"edited")
    post(ada, data, cy.name, name="after the edits")
    path = received(cy, "after the edits")
    assert path.read_bytes() == data
    shared.client.cancel(receipt(shared, room, "after the edits").id)
    until(lambda: not path.parent.exists())


def test_a_cancel_deletes_what_the_node_has_of_the_file(shared, room, node):
    ada, bob, data = shared.puppet(room), shared.puppet(room, node.name), blob(48 * MIB, 5)
    start = bob.spool.parents[1] / "partials" / sha256(data).hexdigest()
    node.relay.slow = True
    post(ada, data, bob.name, name="withdrawn")
    until(lambda: start.exists() and start.stat().st_size)
    shared.client.cancel(receipt(shared, room, "withdrawn").id)
    until(lambda: not start.exists())
    node.relay.slow = False
    assert not list(start.parents[1].glob(f"blobs/{start.name}*"))


def test_a_spool_that_is_behind_gets_its_files_back(shared, room):
    ada, bob = shared.puppet(room), shared.puppet(room)
    post(ada, b"lost", bob.name, name="lost")
    post(ada, b"kept", bob.name, name="kept")
    lost, kept = received(bob, "lost"), received(bob, "kept")
    until(lambda: set(shared.states(room).values()) == {"node-stored"})
    kept.write_bytes(b"edited")
    for each in (lost.parent, bob.spool.parents[1] / "blobs"):
        shutil.rmtree(each)
    for each in (bob.spool / "inbox").iterdir():
        each.unlink()
    shutil.rmtree(bob.spool / "stamp")
    shared.client.send(note("new", bob.name), room)
    until(lambda: unread(bob) == ["lost", "kept", "new"])
    assert (received(bob, "lost").read_bytes(), received(bob, "kept").read_bytes()) == (b"lost", b"edited")


def test_a_wake_comes_with_the_files_and_names_their_paths(api, stand_in):
    api.operator.change_wakes(api.run, by_default=True)
    ada, bob = api.hub.puppet(api.run), stand_in()
    post(ada, blob(3 * MIB), bob.name, mode="direct", name="../log.txt")
    (text,) = until(lambda: bob.heard)
    (path,) = Path(bob.launch.received).glob("*/*")
    assert str(path) in text
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (blob(3 * MIB), 0o600)


def test_a_hub_with_no_room_refuses_the_file_and_a_full_node_is_a_wait_that_says_why(offline, tmp_path):
    hub = Hub(tmp_path / "hub")
    disks = small_disk(hub.state, 100), small_disk(hub.folder / "node-far", 100)
    hub.configure(f"[limits]\ntotal_file_bytes = {12 * MIB}")

    def is_shown(words):
        return any(words in each for each in hub.client.status().warnings)

    with hub, far_node(hub, "far", tmp_path):
        run = hub.client.create_run("work").name
        ada, bob = hub.puppet(run), hub.puppet(run, "far")
        (data := tmp_path / "data").write_bytes(blob(8 * MIB))
        (ada.spool / "outgoing/.copy").write_bytes(data.read_bytes())
        for disk in disks:
            fill(disk, leaving=7 * MIB)
        os.link(ada.spool / "outgoing/.copy", again := ada.spool / "outgoing/.again")
        large = partial(post, ada, data.read_bytes(), bob.name, name="large", key="large")
        item = large(copy=(ada.spool / "outgoing/.copy").rename)
        ada.mail.send(note("behind it", "operator"))
        assert refusal(ada, item).code == "files-full" and "disk" in refusal(ada, item).message
        until(lambda: hub.texts(run) == ["behind it"])

        (disks[0] / "filler").unlink()
        large(copy=again.rename)
        until(lambda: "no room" in (receipt(hub, run, "large").detail or "") and is_shown("cannot reach"))
        hub.reaches(run, hub.client.send(note("plain", bob.name), run), "node-stored")
        assert receipt(hub, run, "large").state == "host-stored"
        (disks[1] / "filler").unlink()
        assert received(bob, "large").read_bytes() == data.read_bytes()
        until(lambda: not is_shown("cannot reach"))

        item = post(ada, blob(8 * MIB, 1), bob.name)
        post(ada, b"fits", bob.name, name="fits")
        assert refusal(ada, item).code == "files-full" and "total_file_bytes" in refusal(ada, item).message
        assert received(bob, "fits").read_bytes() == b"fits"
        until(lambda: ada.files("outbox") == [])
        assert ada.files("outgoing") == []
