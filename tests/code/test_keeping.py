"""A run's code in exports, archives and backups, and kills during a stop and an archival."""

import os
import shutil

import pytest

from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from runbus.rules.work.code import saved_ref
from support.hub import Hub
from support.repos import Clone, controller_copy
from support.waiting import until

# While armed, it kills the controller or helper that runs it: once before and once after each distinct write.
_DYING_GIT = """#!/bin/sh
for word; do case $word in
  update-ref|bundle|index-pack|pack-objects|commit-tree|write-tree) step=$word;;
esac; done
[ -n "$step" ] && [ -d {kills} ] || exec {git} "$@"
input={kills}/.input-$$; cat > $input
place=$(echo "$GIT_DIR" | sed 's/runbus-scratch-.*//')
what=$([ $step = update-ref ] && sed 's/[0-9a-f]\\{{40\\}}//' $input)
key={kills}/$step-$(echo "$place $what $*" | cksum | tr ' ' -)
case $step in update-ref|bundle) mkdir $key-before 2>/dev/null && kill -9 $PPID && exit 1;; esac
{git} "$@" < $input; status=$?
mkdir $key-after 2>/dev/null && kill -9 $PPID
exit $status
"""


def work_in(hub, run):
    """Launch an agent, and leave it a commit, a stash and an untracked file. Return its name and checkout."""
    name = hub.client.launch(run, NewLaunch("local", ["sleep", "600"], headless=True)).name
    checkout = Clone(hub.becomes(name, "ready").workspace)
    checkout.commit({"committed": name})
    checkout.write({"committed": "stashed"})
    checkout.git("stash")
    checkout.write({"untracked": name})
    return name, checkout


def check_bundle(bundle, name, folder):
    Clone(bundle.parent).git("clone", "-q", bundle, folder)
    shown = (
        f"origin/agents/{name}:committed",
        f"origin/saved/{name}:untracked",
        f"origin/other/{name}:committed",
    )
    assert [Clone(folder).git("show", each) for each in shown] == [name, name, "stashed"]
    assert (folder / "app.py").exists()


def test_exports_backups_and_archives_hold_every_branch(hub, clone, tmp_path):
    run, other = (hub.client.create_run(name, repo=str(clone.path)) for name in ("one", "two"))
    name, checkout = work_in(hub, run.id)
    for agent in (name, work_in(hub, other.id)[0]):
        hub.client.stop_agent(agent)
    copy = controller_copy(hub, run.id)
    refs = copy.git("for-each-ref")
    hub.kill()
    export, backup = tmp_path / "export", tmp_path / "backup"
    assert hub.runbus("bus-export", "--run", "one", "--output", export, "--json").ok
    check_bundle(export / "repository.bundle", name, tmp_path / "from-export")
    (export / "repository.bundle").write_bytes(b"")
    assert "repository.bundle has changed" in hub.runbus("bus-verify", export, "--json").out

    assert hub.runbus("backup", "--output", backup, "--json").ok
    restored = Hub(tmp_path / "restored")
    assert restored.runbus("restore", "--input", backup, "--json").ok
    again = Clone(restored.state / "code" / copy.path.name)
    assert again.git("for-each-ref") == refs and again.git("show", f"{saved_ref(name)}:untracked") == name

    hub.start()
    hub.client.archive(run.id, str(tmp_path / "one"))
    check_bundle(tmp_path / "one/repository.bundle", name, tmp_path / "from-archive")
    assert not copy.path.exists() and checkout.path.parent.exists()

    damaged = controller_copy(hub, other.id).path
    next(damaged.glob("objects/pack/*.pack")).unlink()
    command = ("bus-archive", "--run", other.id, "--output", tmp_path / "two", "--confirm", "--json")
    assert hub.runbus(*command).code == "damaged" and damaged.exists()
    assert hub.runbus(*command, "--skip-damaged").ok
    assert hub.runbus("bus-verify", tmp_path / "two", "--json").ok["left_out"] == ["repository.bundle"]
    assert not checkout.path.parent.exists()


@pytest.mark.timeout(400)
def test_kills_at_every_step_of_a_stop_and_an_archival_lose_nothing(hub, clone, tmp_path):
    kills, shim, output = tmp_path / "kills", tmp_path / "bin/git", tmp_path / "archive"
    shim.parent.mkdir()
    shim.write_text(_DYING_GIT.format(kills=kills, git=shutil.which("git")))
    shim.chmod(0o755)
    hub.env["PATH"] = f"{shim.parent}{os.pathsep}{hub.env['PATH']}"
    hub.restart()
    run = hub.client.create_run("code", repo=str(clone.path)).id
    name, checkout = work_in(hub, run)
    copy = controller_copy(hub, run)
    kills.mkdir()

    def survives(step):
        if "is down" in hub.log().rpartition("Listening at")[2]:  # sooner than the pause before the next dial
            hub.kill()
        if hub.process.poll() is not None:
            hub.restart()
        if not checkout.path.exists() and not output.exists():
            assert copy.git("show", f"{saved_ref(name)}:untracked") == name
        try:
            return step()
        except Refusal:
            return False

    until(
        lambda: survives(lambda: hub.client.stop_agent(name).detail is None and not checkout.path.exists()),
        200,
    )
    until(lambda: survives(lambda: hub.client.archive(run, str(output)).step == "done"), 200)
    steps = {each.name.rsplit("-", 3)[0] for each in kills.glob("[a-z]*")}
    assert steps == {"update-ref", "bundle", "index-pack", "pack-objects", "commit-tree", "write-tree"}
    check_bundle(output / "repository.bundle", name, tmp_path / "opened")
    assert not copy.path.exists() and not checkout.path.parent.exists()
