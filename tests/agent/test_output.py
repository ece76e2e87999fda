"""What an agent is shown, and that mail is marked only once it was."""

import json
import os
import re
import resource
import subprocess

import pytest

from runbus.rules.draft import Draft
from runbus.rules.joining import NewInvite
from support.hub import note
from support.joined import TOOL, invited, launched, node  # noqa: F401
from support.output import stalled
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
    for words, expected in ((f"read {sent}", 1), ("mcp", 0)):
        command = ["sh", "-c", f"{TOOL} {words} >&-"]
        assert (
            subprocess.run(command, env=me.env, cwd=me.workspace, input=line.encode()).returncode == expected
        )
    assert unread(me) == [sent]
    assert me.text("read", sent).status == 0 and unread(me) == []


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_read_that_loses_to_a_cancel_shows_no_content(me, shared, room, form):
    sent = shared.client.send(note("secret", "me"), room)
    me("wait")

    def cancel():
        shared.client.cancel(sent.deliveries[0].id)
        shared.reaches(room, sent, "cancelled")

    status, out = stalled([TOOL, "read", sent.id, *form], cancel, env=me.env, cwd=me.workspace)
    assert status == 1 and "secret" not in out
    if form:
        assert json.loads(out)["error"]["code"] == "cancelled"
    else:
        assert out.count("<runbus") == out.count("</runbus>") == 1


def test_mail_whose_output_broke_off_is_listed_until_it_is_read_again(me, shared, room, tmp_path):
    sent = shared.client.send(note("t" * 7000, "me"), room).id
    me("wait")
    with open(tmp_path / "out", "wb") as output:
        done = subprocess.run(
            [TOOL, "read", sent],
            env=me.env,
            cwd=me.workspace,
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        )
    assert done.returncode == 1 and sent in (tmp_path / "out").read_text()
    assert unread(me) == [sent] == [each["id"] for each in me("wait", "--timeout", "30").ok]
    assert me.text("read", sent).status == 0 and unread(me) == []


def test_mail_can_be_read_as_soon_as_the_hub_has_it(me, shared, room):
    with me.start("mcp") as server:
        for number in range(8):
            sent = shared.client.send(note("fresh", "me"), room).id
            call = {"name": "read", "arguments": {"id": sent}}
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert "fresh" in server.stdout.readline()


def test_a_launched_agent_cannot_join_another_run_or_take_another_label(shared, room, tmp_path):
    me = launched(shared, room, "local", tmp_path, "me")
    assert me("join", "--run", "other").code == me("join", "--label", "other").code == "forbidden"
    assert me("join", "--run", room, "--label", "me").ok["name"] == me.name


def test_a_refusal_or_an_empty_answer_gives_its_cause(shared, room, tmp_path):
    me, former = (invited(shared, room, tmp_path, label) for label in ("me", "worker"))
    asked = former("send", "--to", "me", "t").ok["id"]
    former("leave")
    present = invited(shared, room, tmp_path, "worker")
    assert present.name in me.text("reply", asked, "t").err
    assert "in quotes" in me.text("send", "--to", "worker", "hello", "there").err
    assert f"in the run {room}" in me.text("search", "absent").out
    assert f"in the run {room}" in me.text("read", "nobody-1").err
    shared.client.create_run(f"{room}-next")
    invite = shared.client.invite(NewInvite(f"{room}-next")).invite
    assert f"stays behind in the run {room}." in me.text("join", "--invite", invite, "--cancel-unread").out


def test_a_long_thread_comes_in_pages_with_the_requested_turn_first(me, shared, room):
    ids = []
    for _ in range(12):
        turn = Draft("note", {"text": "x" * 7000}, ["me"], reply_to=ids[-1] if ids else None)
        ids.append(shared.client.send(turn, room).id)
    shown = re.findall(r'message="(.*?)"', "".join(pages(me, "thread", ids[7])))
    assert shown == [ids[7], *ids[:7], *ids[8:]]
    assert [each["id"] for each in me("thread", ids[7]).ok] == ids
    assert "has 4 pages" in me.text("thread", ids[7], "--page", "9").err


def test_a_message_that_escapes_make_long_comes_in_parts_and_is_listed_until_the_last(me, shared, room):
    sent = shared.client.send(note("<" * 8000, "me"), room).id
    me("wait")
    me.text("read", sent)
    until(lambda: [each.state for each in shared.client.receipts(room)] == ["tool-read"])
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
