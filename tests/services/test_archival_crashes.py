"""Archival is held at each step from outside, and then its controller or its helper is killed."""

import json
import os
import resource
import select
import sqlite3
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from support.history import History
from support.waiting import until

BULK = 30_000  # messages that make exporting and deleting last long enough to be caught


@pytest.fixture
def past(hub, far):
    return History(hub, "far")


def helper_of(far):
    """The child of sshd that is not sshd."""
    below = psutil.Process(far.sshd._process.pid).children(recursive=True)
    (helper,) = (each for each in below if "sshd" in each.parent().name() and "sshd" not in each.name())
    return helper


def lock_database(hub, stack):
    db = stack.enter_context(closing(sqlite3.connect(hub.state / "runbus.db", isolation_level=None)))
    db.execute("BEGIN IMMEDIATE")


def any_moved(past):
    return any(past.shelf(agent).exists() for agent in (past.first, past.second))


def resume(past, far):
    far.hub.node_becomes("far", "connected")
    assert past.archive().ok["step"] == "done"
    past.check_archived()


# Each of these starts the command, and returns once the archival is held at its step.


def before_the_node_is_asked(past, far, stack):
    far.relay.freeze("up")
    command = stack.enter_context(past.archiving())
    until(lambda: past.output.exists() and far.relay.lost["up"])
    assert past.first.spool.exists() and past.second.spool.exists()
    return command


def with_the_request_at_the_helper(past, far, stack):
    helper = helper_of(far)
    helper.suspend()
    stack.callback(_let_go, helper)
    passed = far.relay.passed["up"]
    command = stack.enter_context(past.archiving())
    until(lambda: past.output.exists() and far.relay.passed["up"] > passed)
    return command


def with_a_spool_moved_but_not_reported(past, far, stack):
    far.relay.freeze("down")
    command = stack.enter_context(past.archiving())
    until(lambda: any_moved(past))
    return command


def with_a_spool_verified_but_not_recorded(past, far, stack):
    command = with_the_request_at_the_helper(past, far, stack)
    helper = helper_of(far)
    lock_database(past.hub, stack)
    helper.resume()
    # A parcel goes once all of it has been fetched.
    staging, passed = past.first.spool.parent.parent / "staging", far.relay.passed["down"]
    until(lambda: any_moved(past) and far.relay.passed["down"] > passed + 1000)
    until(lambda: not list(staging.glob("*/*.download")))
    return command


def while_the_second_file_is_written(past, far, stack):
    """A pipe lies where the sum is staged, and opening it waits for a reader."""
    command = with_the_request_at_the_helper(past, far, stack)
    pipe = past.output / ".archive.sha256.partial"
    os.mkfifo(pipe)
    stack.callback(pipe.unlink)
    helper_of(far).resume()
    until((past.output / "archive.json").exists)
    return command


def _let_go(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()


AT_THE_NODE = [
    before_the_node_is_asked,
    with_the_request_at_the_helper,
    with_a_spool_moved_but_not_reported,
]


@pytest.mark.parametrize(
    "hold", [*AT_THE_NODE, with_a_spool_verified_but_not_recorded, while_the_second_file_is_written]
)
def test_killing_the_controller_once_the_export_is_published_loses_nothing(hub, far, past, hold):
    with ExitStack() as stack:
        command = hold(past, far, stack)
        hub.kill()
        assert command.wait(30) == 3
    assert (past.step(), past.rows()) == ("retaining", past.whole)
    far.relay.cut()
    hub.start()
    resume(past, far)


@pytest.mark.parametrize("hold", AT_THE_NODE)
def test_killing_the_helper_loses_nothing(hub, far, past, hold):
    with ExitStack() as stack:
        command = hold(past, far, stack)
        helper_of(far).kill()
        far.relay.cut()  # a frozen link would tell of it only at its deadline
        assert json.load(command.stdout)["error"]["code"] == "link-lost"
    assert (past.step(), past.rows()) == ("retaining", past.whole)
    until(lambda: all(each.result != "failed" for each in hub.client.doctor()))
    resume(past, far)


def test_a_second_command_does_not_disturb_an_archival_under_way(hub, far, past):
    with ExitStack() as stack:
        command = with_the_request_at_the_helper(past, far, stack)
        assert past.archive().code == "busy"
        helper_of(far).resume()
        assert command.wait(30) == 0
    past.check_archived()


@pytest.fixture
def bulky(hub, past):
    """The same run, with far more messages than a test could wait for its agents to send."""
    hub.kill()
    rows = [(past.id, seq, f"uid{seq}") for seq in range(1, BULK + 1)]
    with hub.database() as db, db:
        db.executemany(
            """INSERT INTO message (run, sender, seq, ts, type, body, audience, uid)
            VALUES (?, 'bulk', ?, '2027-01-01T00:00:00Z', 'note', '{"text":"x"}', '[[],[]]', ?)""",
            rows,
        )
    past.envelopes += [(f"bulk-{seq}", {"text": "x"}) for _, seq, _ in rows]
    past.whole = past.rows()
    hub.start()
    hub.node_becomes("far", "connected")
    return past


def catch(hub, command, moment):
    """Let the controller run in short bursts, and leave it stopped once `moment` has come."""
    controller = psutil.Process(hub.process.pid)
    while True:
        controller.suspend()
        if moment():
            return
        controller.resume()
        assert not select.select([command.stdout], [], [], 0.002)[0], "the archival ended first"


def test_killing_the_controller_while_it_exports_publishes_nothing(hub, far, bulky):
    with bulky.archiving() as command:
        catch(hub, command, lambda: list(hub.folder.glob(".*.partial/run.json")))
        hub.kill()
    assert (bulky.step(), bulky.rows(), bulky.output.exists()) == ("exporting", bulky.whole, False)
    hub.start()
    resume(bulky, far)


def test_killing_the_controller_as_it_records_the_exports_hash_publishes_nothing(hub, far, bulky):
    with bulky.archiving() as command, ExitStack() as stack:
        catch(hub, command, lambda: list(hub.folder.glob(".*.partial/run.json")))
        lock_database(hub, stack)
        psutil.Process(hub.process.pid).resume()
        until(lambda: list(hub.folder.glob(".*.partial/manifest.json")))
        hub.kill()
    assert (bulky.step(), bulky.rows(), bulky.output.exists()) == ("exporting", bulky.whole, False)
    hub.start()
    resume(bulky, far)


def test_killing_the_controller_while_it_deletes_leaves_a_copy_that_is_checked_again(hub, far, bulky):
    def left():
        with hub.database() as db:
            return db.execute("SELECT messages FROM hub").fetchone()[0]

    with bulky.archiving() as command:
        catch(hub, command, lambda: bulky.output.exists() and left() < BULK)
        hub.kill()
    halfway = bulky.rows()
    assert bulky.step() == "deleting" and 0 < halfway["message"] < BULK
    bulky.check_copy()
    hub.start()
    assert hub.runbus("log", "--run", bulky.id, "--json").code == "archived"

    kept = bulky.output.rename(hub.folder / "kept")
    assert bulky.archive().code == "damaged"
    kept.rename(bulky.output)
    for name in ("archive.json", "archive.sha256"):
        (bulky.output / name).rename(hub.folder / name)
    assert "archive.json is missing" in bulky.archive().out and bulky.rows() == halfway
    for name in ("archive.json", "archive.sha256"):
        (hub.folder / name).rename(bulky.output / name)
    resume(bulky, far)


def limit_files(process, size):
    """Writes past this size fail, as on a full disk. Mounting a small one would take privileges."""
    if not psutil.LINUX:
        pytest.skip("only Linux can limit a running process")
    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize(("size", "code"), [(1, "storage"), (1_000_000, "bad-path")])
def test_a_controller_that_cannot_write_deletes_nothing(hub, far, bulky, size, code):
    controller = psutil.Process(hub.process.pid)
    with hub.database() as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # so that the larger size stops the export alone
    limit_files(controller, size)
    assert bulky.archive().code == code
    assert bulky.rows() == bulky.whole and not list(hub.folder.glob("*archive-of-*"))
    limit_files(controller, resource.RLIM_INFINITY)
    resume(bulky, far)


def test_a_node_that_cannot_write_holds_the_rows(hub, far, past):
    limit_files(helper_of(far), 1)
    assert past.archive().code == "node-error" and past.rows() == past.whole
    limit_files(helper_of(far), resource.RLIM_INFINITY)
    resume(past, far)
