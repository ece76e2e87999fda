"""The helper follows no link in the folders that a container can write, and passes on nothing garbled."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from runbus.node import disk
from runbus.node.exchange import Exchanger
from runbus.node.launch import attempts, output, temporary
from runbus.node.layout import LaunchFolder, Spool
from runbus.rules.link.wire import MAX_FRAME_BYTES, AgentResponse, DeliveryReport, Exchange, Exchanged
from runbus.rules.refusal import Refusal
from runbus.rules.shapes import encode
from support.piped_helper import message


@pytest.fixture
def launch(tmp_path):
    made = LaunchFolder(Spool.of(str(tmp_path / "home"), "ada"))
    for folder in (*made.spool.folders, made.spool.stamp, made.attempts, made.container_own):
        os.makedirs(folder)
    return made


@pytest.fixture
def outside(tmp_path):
    """A folder of the account, with files under the names that the helper looks for."""
    (folder := tmp_path / "runbus-outside").mkdir(0o700)
    for name in ("secret", "bob-2.tool-read", "bob-3.json", "call.json", "1"):
        (folder / name).write_text("secret")
    return folder


def contents(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


@pytest.mark.parametrize(
    "swapped", ["inbox", "receipts", "kept", "outbox", "requests", "answers", "direct", "stamp"]
)
def test_an_exchange_neither_reads_nor_changes_a_folder_that_is_linked_in(launch, outside, tmp_path, swapped):
    spool, before = launch.spool, contents(outside)
    for path in (spool.receipt("bob-2", "tool-read"), f"{spool.requests}/call.json"):
        Path(path).touch()
    shutil.rmtree(f"{spool.path}/{swapped}")
    os.symlink(outside, f"{spool.path}/{swapped}")
    op = Exchange(
        "ada",
        store=[message(1)],
        cancel=["bob-3"],
        wake=["bob-1"],
        acknowledge=[DeliveryReport("bob-2", "tool-read")],
        answers=[AgentResponse("call", 200, {})],
    )
    with suppress(OSError, Refusal):
        assert Exchanger(spool, str(tmp_path)).exchange(op).outbox == []
    assert contents(outside) == before


def report(attempt="1", at="1", cost="1", model="m"):
    usage = f'{{"model": "{model}", "input": 1, "output": 1, "cost": {cost}}}'
    return f'{{"attempt": {attempt}, "report": {{"key": "k", "at": {at}, "usage": {usage}}}}}'


ODD_NAMES = ["\udcff.json", "a\nb.json", "\udcff-1.failed", "é" * 100, "-", "9" * 200]
ODD_REPORTS = [
    report(attempt="-" + "9" * 4300),
    report(at="1e999"),
    report(cost="9" * 400),
    report(model="\x7f" * 1_000_000),
]


@pytest.mark.parametrize("odd", [*ODD_NAMES, *range(len(ODD_REPORTS))], ids=lambda odd: ascii(odd)[:16])
def test_an_odd_file_leaves_a_reply_that_the_hub_can_decode(launch, tmp_path, odd):
    """At any other reply the hub drops the link, which cuts off all of the node's agents."""
    os.mkdir(launch.reports)
    Path(launch.reports, "0-sound.json").write_text(report())
    if isinstance(odd, int):
        Path(launch.reports, "1.json").write_text(ODD_REPORTS[odd])
    else:
        for folder in (launch.reports, launch.spool.stamp, *launch.spool.folders):
            with suppress(OSError):  # macOS takes only names in UTF-8
                Path(folder, odd).write_text(report())
    exchanger = Exchanger(launch.spool, str(tmp_path))
    frame = encode(exchanger.exchange(Exchange("ada")))
    assert len(frame) < MAX_FRAME_BYTES
    assert "0-sound.json" in [each.name for each in msgspec.json.decode(frame, type=Exchanged).reports]
    exchanger.has_changed()  # an error here would end the helper


def test_a_runners_endless_detail_is_cut(launch):
    attempts.update(launch, attempts.Attempt(1, "host", "ready", detail="x" * MAX_FRAME_BYTES))
    assert len(encode(attempts.reported(launch, 1))) < 10_000


def test_a_control_is_not_written_through_a_link(launch, outside):
    before = contents(outside)
    os.symlink(outside, folder := launch.controls(1))
    with pytest.raises(OSError):
        disk.publish(folder, f"{folder}/one.asked", encode({}))
    assert contents(outside) == before


@pytest.mark.parametrize("name", ["log", "older_log", "screen"])
def test_output_is_neither_read_nor_written_through_a_link(launch, outside, name):
    os.symlink(outside / "secret", getattr(launch, name))
    output.append(launch, b"printed")
    assert "secret" not in output.tail(launch, 10, None) and getattr(launch, name) not in output.parts(launch)
    assert (outside / "secret").read_text() == "secret"


def test_a_stop_deletes_no_folder_that_the_agent_names_and_is_not_held_up_by_links(launch, outside):
    before = contents(outside)
    for record in (launch.temporary, launch.temporary_bin):
        Path(record).write_text(str(outside))
    os.symlink(outside, launch.scratch)
    temporary.clear(launch)
    assert contents(outside) == before and not os.path.lexists(launch.scratch)
