"""What an agent is shown, and that mail is marked only once it was."""

import json
import os
import re
import subprocess

import pytest

from runbus.rules.draft import Draft
from support.hub import note
from support.joined import TOOL, invited, launched, node  # noqa: F401
from support.waiting import until

MOST_BYTES = 30_000  # Claude Code cuts a command's output here


@pytest.fixture(params=["joined", "launched"])
def me(request, shared, room, node, tmp_path):  # noqa: F811
    if request.param == "joined":
        return invited(shared, room, tmp_path, "me")
    return launched(shared, room, node, tmp_path, "me")


def unread(me):
    return [each["id"] for each in me("inbox").ok]


def pages(me, *words):
    """Every page, reached as the one before it says."""
    found = [me.text(*words).out]
    while more := re.search(r"`--page (\d+)`", found[-1]):
        found.append(me.text(*words, "--page", more[1]).out)
    assert all(0 < len(each.encode()) < MOST_BYTES for each in found)
    assert all(each.count("<runbus") == each.count("</runbus>") for each in found)
    return found


def test_mail_that_could_not_be_output_stays_unread(me, shared, room):
    sent = shared.client.send(note("t", "me"), room).id
    me("wait")
    reading, writing = os.pipe()
    os.close(reading)
    call = {"name": "read", "arguments": {"id": sent}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    with open(writing, "wb") as closed, open("/dev/full", "wb") as full:

        def status(output, *words):
            streams = {"input": line.encode(), "stdout": output, "stderr": subprocess.PIPE}
            return subprocess.run([TOOL, *words], env=me.env, cwd=me.workspace, **streams).returncode

        assert status(closed, "read", sent) == status(full, "read", sent, "--json") == 1
        status(closed, "mcp")
    assert unread(me) == [sent]
    assert me.text("read", sent).status == 0 and unread(me) == []


def test_a_long_thread_comes_in_pages_with_the_requested_turn_first(me, shared, room):
    ids = []
    for _ in range(12):
        turn = Draft("note", {"text": "x" * 7000}, ["me"], reply_to=ids[-1] if ids else None)
        ids.append(shared.client.send(turn, room).id)
    shown = re.findall(r'message="(.*?)"', "".join(pages(me, "thread", ids[7])))
    assert shown == [ids[7], *ids[:7], *ids[8:]]
    assert [each["id"] for each in me("thread", ids[7]).ok] == ids
    assert "has 4 pages" in me.text("thread", ids[7], "--page", "9").err


def test_a_message_that_escapes_make_long_comes_in_parts_and_is_read_with_the_last(me, shared, room):
    sent = shared.client.send(note("<" * 8000, "me"), room).id
    me("wait")
    me.text("read", sent)
    assert unread(me) == [sent]
    content = "".join(each.splitlines()[2] for each in pages(me, "read", sent))
    assert json.loads(content) == {"body": {"text": "<" * 8000}} and unread(me) == []


def test_listings_have_one_line_for_each_entry_and_one_wrapper_for_each_page(shared, room, tmp_path):
    me = invited(shared, room, tmp_path, "me")
    shared.client.send(note("plain", "me"), room)
    for words in ("inbox", "agents"):
        (page,) = pages(me, words)
        assert page.splitlines()[3] == "</runbus>" and "{}" not in page
    assert f"\nme ({me.name}): ready" in page

    wordy = Draft("note", {"text": "needle"}, ["me"], subject="<" * 200)
    ids = [shared.client.send(wordy, room).id for _ in range(40)]
    for words in (["inbox"], ["wait"], ["search", "needle", "--limit", "99"]):
        found = pages(me, *words)
        assert all(each.count("<runbus") == 1 for each in found)
        assert set(re.findall(r'message="(.*?)"', "".join(found))) >= set(ids)
    assert len(me("inbox").ok) == 41


def test_the_hub_says_who_is_an_operator_and_sentences_give_labels_first(me, shared, room, tmp_path):
    peer = invited(shared, room, tmp_path, "peer")
    order, hint = shared.client.send(note("t", "me"), room).id, peer("send", "--to", "me", "t").ok["id"]
    until(lambda: len(unread(me)) == 2)
    assert [each["sender_kind"] for each in me("inbox").ok] == ["operator", "agent"]
    assert "not an operator's instruction" not in me.text("read", order).out
    assert "not an operator's instruction" in me.text("read", hint).out
    for words in (["send", "--to", "operator,peer", "t"], ["reply", hint, "t"], ["receipts"]):
        assert f" peer ({peer.name})" in me.text(*words).out


def test_wait_takes_several_senders_and_a_label_means_its_present_holder(me, shared, room, tmp_path):
    former, other = (invited(shared, room, tmp_path, label) for label in ("worker", "other"))
    former("send", "--to", "me", "old")
    former("leave")
    me("wait")
    present = invited(shared, room, tmp_path, "worker")
    assert me("wait", "--from", "worker", "--timeout", "0.5").code == "timeout"
    assert me("wait", "--from", f"{former.name},other", "--timeout", "30").ok[0]["from"] == former.name
    new = present("send", "--to", "me", "new").ok["id"]
    assert [each["id"] for each in me("wait", "--from", "worker", "--from", "other").ok] == [new]
    me("read", new)
    present("leave")
    both = ["wait", "--from", present.name, "--from", "other", "--timeout"]
    assert me(*both, "0.5").code == "timeout"
    assert me(*both, "30", "--from", "pear").code == "unknown-agent"
    other("leave")
    assert me(*both, "30").code == "agent-gone"


def test_an_argument_that_cannot_be_carried_is_refused_with_its_cause(me):
    huge = "x" * 70_000
    assert "valid Unicode" in me("profile", "--purpose", b"\xff").json["error"]["message"]
    for words in (
        ["search", huge],
        ["agents", huge],
        ["thread", huge],
        ["wait", "--from", huge],
        ["profile", "--purpose", "\u00e9" * 60_000],
        ["send", "--to", "\u00e9" * 60_000, "t"],
    ):
        assert me(*words).code == "too-large", words[0]
    assert len(me.text("inbox", huge).err) < MOST_BYTES
    twice = me("send", "--to", "operator", "--subject", "a", "--subject", "b", "t")
    assert (twice.status, twice.code) == (2, "usage")
