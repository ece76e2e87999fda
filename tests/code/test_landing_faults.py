"""Kills and cut links at each step of a landing."""

import os
import shutil
import signal

import psutil
import pytest

from runbus.client import landings
from runbus.rules.work.code import kept_ref
from runbus.services.code import landings as queue
from support.far_node import far_node
from support.landers import Gate, Lander, ended, is_running
from support.repos import controller_copy
from support.waiting import until

pytestmark = pytest.mark.slow

# Stands before git on the controller's PATH. Given a word in the file `before` or `after`, it kills the
# controller on that side of the first command in the controller's copy that has the word.
KILLING_GIT = """#!/bin/sh
case "$GIT_DIR" in */code/run-*.git) ;; *) exec {git} "$@";; esac
input={folder}/input.$$; cat > $input
at() {{
    word=$(cat {folder}/$1 2> /dev/null) && {{ echo "$all"; cat $input; }} | grep -aq "$word" &&
        rm {folder}/$1 && kill -9 $PPID && exit 1
}}
all="$*"; at before
{git} "$@" < $input; status=$?
at after; exit $status
"""
STEPS = [
    ("after", "index-pack"),
    ("before", "merge-tree"),
    ("after", "update refs/landing"),
    ("after", "pack-objects"),
    ("before", "update refs/heads/main"),
    ("after", "update refs/heads/main"),
]


def test_a_kill_at_any_step_loses_nothing_and_lands_once(hub, clone, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "git").write_text(KILLING_GIT.format(git=shutil.which("git"), folder=tools))
    (tools / "git").chmod(0o700)
    hub.env["PATH"] = f"{tools}:{hub.env['PATH']}"
    hub.restart()
    gate = Gate(tmp_path)
    hub.client.create_run("work", repo=clone.path, check=gate.command)
    ada, copy = Lander(hub, "work", "ada"), controller_copy(hub, "work")
    # Ada never takes this commit, so each of her landings needs a merge.
    assert ended(hub.client, Lander(hub, "work", "bob").ask({"bob": ""})).state == "landed"

    for number, (side, word) in enumerate(STEPS):
        before, checks, tip = (
            copy.git("rev-parse", "main"),
            len(gate.starts()),
            ada.repo.commit({f"f{number}": ""}),
        )
        (tools / side).write_text(word)
        assert ada.puppet("land", "--timeout", "0", cwd=ada.cwd).code in ("timeout", "unreachable")
        assert hub.process.wait(60) == -signal.SIGKILL, word
        with hub.database() as db:
            assert not db.execute("SELECT 1 FROM landing WHERE tip = ? AND ended", [tip]).fetchall()
        hub.restart()
        landed = ended(hub.client, landings.of_run(hub.client, "work")[-1])
        assert (landed.state, landed.tip, landed.checked) == ("landed", tip, True), word
        assert copy.git("rev-parse", "main", "main^1", "main^2").split() == [landed.commit, before, tip]
        assert len(gate.starts()) == checks + 1
        assert ada.puppet("land", cwd=ada.cwd).ok["id"] == landed.id

    # A check goes on through the death of the controller and the helper, and begins again after its own.
    checks, landing = len(gate.starts()), ada.ask({"hold": ""})
    shell = gate.reached(checks + 1)
    helper = next(it for it in psutil.Process(hub.process.pid).children() if "runbus-helper" in it.cmdline())
    hub.kill()
    if helper.is_running():
        helper.kill()
    hub.start().node_becomes("local", "connected")
    assert ada.puppet("land", "--timeout", "1", cwd=ada.cwd).code == "timeout"
    assert is_running(shell) and len(gate.starts()) == checks + 1
    os.kill(psutil.Process(shell).ppid(), signal.SIGKILL)
    gate.reached(checks + 2)
    assert not is_running(shell)
    gate.open()
    assert ended(hub.client, landing).commit == copy.git("rev-parse", "main")
    copy.git("fsck", "--strict")


def test_a_landing_outlives_a_cut_link_unless_it_holds_others_up(api, clone, tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "PATIENCE_SECONDS", 0)
    gate = Gate(tmp_path)
    api.use_repository(clone, check=f"{gate.command}; ! test -e forever || sleep 600")
    with far_node(api.hub, "far", tmp_path) as far:
        ada, bob = Lander(api.hub, api.run, "ada", "far"), Lander(api.hub, api.run, "bob")
        landing = ada.ask({"hold": ""})
        shell = gate.reached()
        far.unplug()
        assert ada("land").status == 3
        gate.open()
        until(lambda: not is_running(shell))
        far.plug_in()
        assert ended(api.operator, landing).state == "landed" and len(gate.starts()) == 1

        landing = ada.ask({"forever": ""})
        shell = gate.reached(2)
        far.unplug()
        bob.repo.commit({"bob": ""})
        assert bob("land").ok
        assert "could not be reached" in ended(api.operator, landing).why
        assert controller_copy(api.hub, api.run).git("rev-parse", kept_ref(landing.tip)) == landing.tip
        far.plug_in()
        ada.repo.commit({"forever": None, "ada": ""})
        assert ada("land").ok and not is_running(shell)
        api.operator.stop_agent(ada.name)
        api.hub.becomes(ada.name, "stopped")
