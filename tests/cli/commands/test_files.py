"""The operator's --attach and download."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

from support.hub import BIN
from support.party import Party
from support.waiting import until


def test_files_are_sent_shown_and_saved_under_harmless_names(api, tmp_path):
    names, paths = ["-rf", ".git", "a\n\x1b[2Jb", "Notes.md", "notes.md", "run.sh"], []
    for number, name in enumerate(names):
        (tmp_path / str(number)).mkdir()
        (path := tmp_path / str(number) / name).write_text(f"file {number}")
        path.chmod(0o755)
        paths += ["--attach", path]
    sent = api.runbus("send", "--run", api.run, "--to", "operator", *paths, "Look.").ok["id"]
    assert [each["name"] for each in api.runbus("read", sent, "--run", api.run).ok["attachments"]] == names
    for command in (["read", sent], ["log"]):
        shown = api.hub.runbus(*command, "--run", api.run).out
        assert "file: run.sh (6 bytes)" in shown and shown.count("file: ") == 6 and "\x1b" not in shown
        assert "a\n" not in shown

    download = ("download", sent, "--run", api.run, "--output", out := tmp_path / "new" / "out")
    saved = api.runbus(*download).ok["attachments"]
    assert [(out / each["path"]).read_text() for each in saved] == [f"file {number}" for number in range(6)]
    assert len({name.lower() for name in os.listdir(out) if name[0] not in ".-" and name.isprintable()}) == 6
    assert not any(each.stat().st_mode & 0o111 for each in out.iterdir())
    assert api.hub.runbus(*download).out.count("Saved ") == 6

    (out / "Notes.md").unlink()
    (out / "run.sh").write_text("edited")
    (out / "_-rf").write_text("edited")
    error = api.runbus(*download).json["error"]
    assert error["code"] == "exists" and all(
        it in error["message"] for it in ("_-rf", "run.sh", "4 of the 6")
    )
    assert (out / "run.sh").read_text() == "edited" and (out / "Notes.md").exists()
    (out / "_-rf").unlink()
    (out / "run.sh").unlink()
    (out / "run.sh").symlink_to(tmp_path / "elsewhere")
    assert api.runbus(*download).code == "exists" and not (tmp_path / "elsewhere").exists()
    assert "is not a folder" in api.runbus(*download[:-1], paths[1]).json["error"]["message"]
    assert "file: run.sh" in api.hub.runbus("send", "--run", api.run, "--to", "operator", *paths).out


def test_a_download_from_an_archived_run_points_to_the_archive(api, tmp_path):
    run = api.operator.create_run("finished").name
    sent = api.runbus("send", "--run", run, "--to", "operator", "--attach", __file__).ok["id"]
    api.runbus("read", sent, "--run", run)
    assert api.runbus("run", "finish", run, "--archive", tmp_path / "archive", "--confirm").ok
    for where in (["gone-1"], [sent, "--run", run]):
        error = api.runbus("download", *where).json["error"]
        assert "attachments.jsonl" in error["message"], error


def test_ctrl_c_says_what_became_of_a_transfer(api, tmp_path):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 2**28)
    command = [BIN / "runbus", "send", "--run", api.run, "--to", "operator", "--attach", tmp_path / "huge"]
    with subprocess.Popen(command, env=api.hub.env, stderr=subprocess.PIPE, text=True) as sender:
        until(lambda: list(api.hub.state.glob("incoming/*.part")))
        sender.send_signal(signal.SIGINT)
        assert "The message was not sent" in sender.communicate()[1] and sender.returncode == 130
    assert api.operator.log(api.run) == []


def test_what_is_no_regular_file_is_refused_and_nothing_is_sent(api, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "good").write_text("x")
    send = ("send", "--run", api.run, "--to", "operator")
    for path in (tmp_path / "missing", tmp_path, tmp_path / "fifo", tmp_path / "loop", os.devnull):
        assert api.runbus(*send, "x", "--attach", tmp_path / "good", "--attach", path).code == "bad-path"
    assert api.runbus(*send, "x", *["--attach", tmp_path / "good"] * 17).code == "invalid"
    assert api.runbus(*send, "--attach", BIN / "runbus", tmp_path / "good").code == "usage"
    assert "--attach" in api.runbus(*send, "x" * 9000).json["error"]["message"]
    assert api.operator.log(api.run) == []


def test_a_handoff_and_a_direct_reply_carry_their_file(api, tmp_path):
    party, plan = Party(api.hub), tmp_path / "plan.md"
    ada = party.wakeable()
    plan.write_text("the plan")
    body = json.dumps({"path": str(plan), "status": "ready"})
    send = ("send", "--run", party.run, "--to", ada.name, "--type", "handoff", "--body", body)
    assert f"--attach {plan}" in api.hub.runbus(*send).err
    sent = api.runbus(*send, "--attach", plan).ok["id"]
    asked = ada.reply(sent, "Again?").id
    done = api.hub.runbus("reply", asked, "Here.", "--attach", plan, "--direct", "--confirm")
    assert done.status == 0 and "file: plan.md (8 bytes)" in done.err
    assert [len(each.attachments) for each in api.operator.log(party.run)] == [0, 1, 0, 1]


def test_a_terminal_shows_progress(api, tmp_path):
    def at_terminal(*arguments):
        outer, inner = pty.openpty()
        command, shown = [BIN / "runbus", *arguments, "--run", api.run], b""
        with subprocess.Popen(command, env=api.hub.env | {"TERM": "xterm"}, stdout=inner, stderr=inner) as it:
            os.close(inner)
            with suppress(OSError):
                while more := os.read(outer, 65536):
                    shown += more
        os.close(outer)
        assert it.returncode == 0, shown
        return shown.decode()

    (tmp_path / "big").write_bytes(os.urandom(2**20))
    shown = at_terminal("send", "--to", "operator", "--inbox", "--attach", tmp_path / "big")
    assert "100%" in shown.partition("Uploading")[2]
    shown = at_terminal("download", "operator-1", "--output", tmp_path / "out")
    assert "100%" in shown.partition("Downloading")[2]
