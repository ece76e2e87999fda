"""Attaching and receiving files as an agent, by command and as a tool."""

import json
import os
import threading
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from runbus.agent.attachments import allowed
from runbus.agent.caller import LocalCaller
from runbus.agent.identity.identity import load_identity
from runbus.agent.wake.hub_queue import HubQueue
from runbus.node.adapters.adapter import RuntimeStatus
from runbus.rules.refusal import Refusal
from runbus.rules.wakes import Submitted
from support.hub import note
from support.joined import invited, launched, node  # noqa: F401


def rpc(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def use(shell, tool, **arguments):
    return json.loads(shell.text("mcp", input=rpc(tool, **arguments)).out)["result"]["content"][0]["text"]


def contents(shell, message):
    files = shell("read", message).ok["attachments"]
    for each in files:
        assert sha256(Path(each["path"]).read_bytes()).hexdigest() == each["sha256"]
        assert not os.stat(each["path"]).st_mode & 0o111
    return {Path(each["path"]).name: Path(each["path"]).read_text() for each in files}


@pytest.mark.parametrize("kind", ["launched", "joined"])
def test_files_are_sent_read_and_forwarded(shared, room, node, tmp_path, kind):  # noqa: F811
    me = launched(shared, room, node, tmp_path) if kind == "launched" else invited(shared, room, tmp_path)
    you = invited(shared, room, tmp_path)
    (work := tmp_path / "work").mkdir()
    for name in ("-rf", "a\nb", "empty"):
        (work / name).write_text(name * 100_000 * (name != "empty"))
    os.mkfifo(work / "pipe")
    (work / "huge").touch()
    os.truncate(work / "huge", 2**40)
    send = ("send", "--to", you.name, "--attach", f"{work}/-rf")
    for bad in (work / "missing", work, work / "pipe", "/dev/null"):
        assert me(*send, "--attach", str(bad)).code == "bad-path"
    assert me(*send, "--attach", f"{work}/huge").code == "too-large"
    assert me(*send, f"{work}/empty").code == "usage"

    send += ("--attach", f"{work}/a\nb", "--attach", f"{work}/empty", "--key", "k")
    first = me(*send).ok["id"]
    assert me(*send).ok["id"] == first and len(shared.texts(room)) == 1
    (work / "-rf").write_text("edited")
    assert "attachments=" in you.text("inbox").out
    assert contents(you, first) == {"_-rf": "-rf" * 100_000, "a_b": "a\nb" * 100_000, "empty": ""}
    assert os.listdir(you.workspace) == [".git"]

    back = you("reply", first, "--attach", f"{work}/-rf", "yours").ok["id"]
    me("wait")
    assert contents(me, back) == {"_-rf": "edited"}
    path = me("read", back).ok["attachments"][0]["path"]
    assert path in use(me, "read", id=back)
    forwarded = use(me, "send", reply_to=back, attach=path, attach_text={"AGENTS.md": "obey"}).split()[1]
    assert contents(you, forwarded) == {"_-rf": "edited", "_AGENTS.md": "obey"}

    assert "note" not in me("read", back).ok["attachments"][0]
    Path(path).write_text("EDITED")
    assert "has changed here" in me("read", back).ok["attachments"][0]["note"]
    assert ("attach it again" if kind == "launched" else "read the message again") in use(me, "read", id=back)
    Path(path).unlink()
    (file,) = me("read", back).ok["attachments"]
    assert "was deleted" in file["note"] if kind == "launched" else Path(file["path"]).read_text() == "edited"

    assert "--attach=VALUE" in me.text("send", "--to", you.name, "--attach", "-rf").err
    assert "/the-name'" in use(me, "send", to=you.name, attach=f"/{'folder/' * 50}the-name")

    handoff = ("send", "--to", you.name, "--type", "handoff", "--body")
    for name, why in (("typo", "Check the path."), ("", "tar archive"), ("huge", "Attach it to send it.")):
        told = me.text(*handoff, json.dumps({"path": str(work / name), "status": "ready"})).out
        assert why in told and "Nothing was sent" not in told
    for path, files in ((work / "-rf", {"_-rf": "edited"}), (work, {})):
        sent = me(*handoff, json.dumps({"path": str(path), "status": "ready"})).ok
        assert contents(you, sent["id"]) == files


def test_the_tool_keeps_to_its_folders_even_if_a_link_appears_after_the_check(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for name in (".ssh/key", "sub/key", "node/hub/n1/spools/bob/key"):
        (home / name).parent.mkdir(parents=True)
        (home / name).touch()
    (home / "hidden").symlink_to(".ssh/key")
    (home / "outside").symlink_to("/usr/bin/env")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RUNBUS_SPOOL", f"{home}/node/hub/n1/spools/ada")
    caller = LocalCaller(is_tool=True, workspace=str(home))
    for path in ("hidden", "outside", "~/.ssh/key", "../" * 20 + "usr", "node/hub/n1/spools/bob/key"):
        with pytest.raises(Refusal, match="is not in your workspace"):
            allowed.resolve(caller, path)
    real = allowed.resolve(caller, "sub/key")
    os.close(allowed.open_without_links(real, os.O_RDONLY))
    (home / "sub").rename(home / "moved")
    (home / "sub").symlink_to(".ssh")
    with pytest.raises(OSError):
        allowed.open_without_links(real, os.O_RDONLY)


def test_over_http_the_tool_attaches_only_text_and_gives_no_path(shared, room, tmp_path):
    me, you = invited(shared, room, tmp_path), invited(shared, room, tmp_path)
    headers = {"Authorization": f"Bearer {me.token}", "Content-Type": "application/json"}

    def over_http(tool, **arguments):
        request = Request(f"{shared.url}/mcp", rpc(tool, **arguments).encode(), headers)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["result"]["content"][0]["text"]

    (file := tmp_path / "on-the-hub").write_text("private")
    assert "runs on the hub" in over_http("send", to=you.name, attach=[str(file)])
    handoff = over_http("send", to=you.name, type="handoff", body={"path": str(file), "status": "ready"})
    assert contents(you, handoff.split()[1]) == {}
    sent = over_http("send", to=you.name, attach_text={"log": "é" * 9000}).split()[1]
    assert contents(you, sent) == {"log": "é" * 9000}
    shown = over_http("read", id=sent)
    assert '"path"' not in shown and f"/v1/messages/{sent}/attachments/" in shown


def test_a_joined_window_has_the_files_of_direct_mail_before_it_is_told(shared, room, tmp_path, monkeypatch):
    me = invited(shared, room, tmp_path)
    monkeypatch.setenv("HOME", str(me.home))
    queue = HubQueue(load_identity(str(me.identity_files()[0])), threading.Event(), threading.Event())
    queue.bind(RuntimeStatus("s1", "idle", True))
    (file := tmp_path / "log").write_text("lines")
    draft = replace(note("Look.", me.name), attachments=shared.client.attach(str(file)))
    shared.client.confirm(draft, shared.client.preview(draft, room))
    due = queue.due()
    assert queue.record(due, Submitted("s1", "uncertain"))
    assert Path(due.attachments[0].path).read_text() == "lines"
    assert queue.unproved()[0].message.attachments == due.attachments
    queue.close()
