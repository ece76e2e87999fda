"""A launched agent's checkout: how it is made, kept and made again."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from runbus.node.git.spare import FEWEST_FILES
from runbus.rules.requests import NewLaunch
from runbus.rules.work.code import RUN_BRANCH, agent_ref, saved_ref
from support.repos import FILES, Clone, controller_copy
from support.waiting import until

pytestmark = pytest.mark.slow


def launch(hub, run, *command, node="local", state="ready", **options):
    request = NewLaunch(node, list(command or ("sleep", "600")), headless=True, **options)
    return hub.becomes(hub.client.launch(run, request).name, state)


def resume(hub, agent, state="ready"):
    hub.client.resume_agent(agent.name)
    return hub.becomes(agent.name, state)


def kill(hub, agent):
    """Kill an agent's runner alone, as a crash would."""
    (runner,) = (
        each
        for each in psutil.process_iter(["cmdline"])
        if "node.runner" in (line := " ".join(each.info["cmdline"] or ())) and f"/{agent.name}'" in line
        if str(hub.folder) in line
    )
    runner.kill()
    hub.becomes(agent.name, "exited")


def stop(hub, agent):
    hub.client.stop_agent(agent.name)
    hub.becomes(agent.name, "stopped")


def test_each_agent_has_its_own_checkout_of_its_own_runs_branch(api, clone):
    clone.write({"tool": "#!/bin/sh\nexec sleep 600\n"})
    (clone.path / "tool").chmod(0o755)
    base = clone.commit({})
    api.use_repository(clone)
    first = api.hub.runbus("launch", "--run", api.run, "--headless", "--json", "--", "./tool").ok
    ada = Clone(api.hub.becomes(first["name"], "ready").workspace)
    assert api.runbus("agent", "show", first["name"]).ok["workspace"] == str(ada.path)
    newer = clone.commit({"app.py": "print('two')\n"})
    api.use_repository(clone)
    bob = Clone(launch(api.hub, api.run).workspace)

    assert ada.git("branch", "--show-current") == f"agents/{first['name']}"
    assert (ada.head, ada.git("rev-parse", "runbus/main"), ada.git("status", "-s")) == (base, base, "")
    assert (bob.head, bob.git("rev-parse", "runbus/main")) == (newer, newer)
    assert (
        len({each.git("rev-parse", "--path-format=absolute", "--git-common-dir") for each in (ada, bob)}) == 1
    )

    bob.git("reset", "--hard", base)
    bob.git("reflog", "expire", "--expire=now", "--all")
    bob.write({"staged": "only in the index"})
    bob.git("add", "staged")
    ada.git("gc", "--prune=now")
    assert bob.git("show", "runbus/main:app.py", ":staged") == "print('two')\nonly in the index"
    ada.git("fsck")


def test_a_checkout_gets_copied_files_an_identity_and_one_set_up(api, clone):
    clone.commit({".gitignore": ".env\n*.log\nlocal/\n"})
    clone.write({".env": "KEY=hunter2\n", "local/a [b]": "also secret"})
    setup = 'echo "$GIVEN $(cat .env)" >> setup.log; git commit -q --allow-empty -m set-up'
    api.use_repository(clone, setup=setup, copy=[".env", "local/a [b]"])
    agent = launch(api.hub, api.run, label="ada", env={"GIVEN": "given", "GIT_CONFIG_GLOBAL": "/dev/null"})
    checkout = Clone(agent.workspace)

    assert (checkout.path / "local/a [b]").stat().st_mode & 0o777 == 0o600
    checkout.write({".gitignore": "*.log"})
    assert checkout.git("status", "-s") == " M .gitignore"
    assert checkout.git("log", "-1", "--format=%s %an %ce") == f"set-up ada {agent.name}@runbus.invalid"
    assert "hunter2" not in str(api.hub.tables()) + api.hub.log()
    assert not list(api.hub.folder.rglob("checkout-plan.json"))

    checkout.write({"draft": "unsaved", ".env": "edited"})
    kill(api.hub, agent)
    resume(api.hub, agent)
    kept = [(checkout.path / name).read_text() for name in ("setup.log", "draft", ".env")]
    assert kept == ["given KEY=hunter2\n", "unsaved", "edited"]


def test_a_users_own_identity_stays(api, clone, tmp_path):
    (config := tmp_path / "gitconfig").write_text("[user]\nname = Grace\nemail = grace@example.org\n")
    api.use_repository(clone, setup="git commit -q --allow-empty -m set-up")
    agent = launch(api.hub, api.run, env={"GIT_CONFIG_GLOBAL": str(config)})
    assert Clone(agent.workspace).git("log", "-1", "--format=%an %ce") == "Grace grace@example.org"


def test_a_failed_set_up_shows_its_output_and_a_resume_runs_it_again(api, clone):
    api.use_repository(clone, setup="test -e mended || { echo no compiler; exit 3; }")
    agent = launch(api.hub, api.run, state="exited")
    assert "set-up command failed with exit code 3" in agent.detail
    assert "no compiler" in api.operator.logs(agent.name)
    Path(agent.workspace, "mended").touch()
    assert resume(api.hub, agent).detail is None


def test_a_set_up_has_a_time_limit(api, clone):
    api.use_repository(clone, setup="echo $$ > pid; exec sleep 600", check="true", check_seconds=1)
    agent = launch(api.hub, api.run, state="exited")
    assert "took over 1 s" in agent.detail
    assert not psutil.pid_exists(int(Path(agent.workspace, "pid").read_text()))


def test_a_slow_set_up_holds_up_neither_others_nor_its_stop_and_outlives_no_kill(api, clone, tmp_path):
    pids = tmp_path / "pids"
    api.use_repository(clone, setup=f'test -n "$QUICK" || {{ echo $$ >> {pids}; exec sleep 600; }}')
    slow = launch(api.hub, api.run, "touch", str(tmp_path / "ran"), state="starting")
    until(
        lambda: pids.exists() and "set-up command is running" in (api.operator.agent(slow.name).detail or "")
    )
    launch(api.hub, api.run, env={"QUICK": "1"})

    kill(api.hub, slow)
    resume(api.hub, slow, "starting")
    until(lambda: len(pids.read_text().split()) == 2)
    stop(api.hub, slow)
    for pid in map(int, pids.read_text().split()):
        until(lambda pid=pid: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
    assert not (tmp_path / "ran").exists() and not list(api.hub.folder.rglob("checkout-plan.json"))


def test_a_lost_or_half_made_checkout_is_made_again_with_its_work(api, clone):
    clone.commit({"unique": api.run})
    clone.git("checkout", "-q", "--orphan", "apart")  # a store of its own, since this test deletes it
    clone.commit({})
    api.use_repository(clone, setup="echo ran >> setup.log")
    agent = launch(api.hub, api.run)
    checkout, copy = Clone(agent.workspace), controller_copy(api.hub, api.run)
    own = checkout.commit({"mine": "committed"})

    kill(api.hub, agent)
    checkout.path.rename(checkout.path.with_name(f".{agent.name}.new"))
    (checkout.path.parent / ".git/worktrees" / agent.name / "index.lock").touch()
    resume(api.hub, agent)
    assert (checkout.head, checkout.git("status", "-s")) == (own, "")

    kill(api.hub, agent)
    saved = checkout.commit({"app.py": "edited", "untracked": "new"})
    copy.git("fetch", checkout.path, f"+{saved}:{saved_ref(agent.name)}", f"+{own}:{agent_ref(agent.name)}")
    checkout.git("reset", own)
    shutil.rmtree(checkout.path.parent)
    resume(api.hub, agent)
    assert (checkout.head, checkout.git("status", "-s")) == (own, " M app.py\n?? untracked")
    assert (checkout.path / "setup.log").read_text() == "ran\n"
    assert checkout.git("rev-parse", "runbus/main") == clone.head


def test_a_large_repositorys_next_checkout_takes_a_spare_tree_and_brings_it_up_to_date(api, clone):
    clone.git("checkout", "-q", "--orphan", "large")
    clone.commit({f"many/{number}": "same" for number in range(FEWEST_FILES)}, api.run)
    clone.write({".env": "secret"})
    api.use_repository(clone, copy=[".env"])
    spare = Path(launch(api.hub, api.run).workspace).with_name(".spare")
    until(spare.exists)
    written = (spare / "many/2").stat().st_ino
    (spare / "many/3").write_text("")

    clone.commit({"many/0": None, "many/1": "changed"})
    api.use_repository(clone)
    checkout = Clone(launch(api.hub, api.run).workspace)
    assert (checkout.head, checkout.git("status", "-s", "--ignored")) == (clone.head, "")
    assert (checkout.path / "many/2").stat().st_ino == written
    until(spare.exists)


def test_making_a_checkout_runs_nothing_from_the_stores_config(api, clone, tmp_path):
    clone.commit({".gitattributes": "app.py filter=planted\n"})
    api.use_repository(clone)
    first, ran = Clone(launch(api.hub, api.run).workspace), tmp_path / "ran"
    first.git("config", "filter.planted.smudge", f"touch {ran}; cat")
    assert Path(launch(api.hub, api.run).workspace, "app.py").read_text() == FILES["app.py"]
    assert not ran.exists()


def test_launches_share_a_transfer_and_the_runs_branch_follows_over_a_cut_link(hub, far, clone):
    clone.commit({"large": subprocess.check_output(["head", "-c", "2000000", "/dev/urandom"])})
    run = hub.client.create_run("code", repo=str(clone.path)).name
    request = NewLaunch("far", ["sleep", "600"], headless=True)
    with ThreadPoolExecutor() as pool:
        names = list(pool.map(lambda _: hub.new_client().launch(run, request).name, range(3)))
    checkouts = [Clone(hub.becomes(name, "ready").workspace) for name in names]
    assert len(list(checkouts[0].path.parent.glob(".git/objects/pack/*.pack"))) == 1

    landed = clone.commit({"app.py": "landed"})
    assert hub.runbus("run", "push", run, "--repo", clone.path, "--json").ok
    until(lambda: all(each.git("rev-parse", "runbus/main") == landed for each in checkouts))

    far.unplug()
    later = clone.commit({"app.py": "later"})
    controller_copy(hub, run).git("fetch", clone.path, f"HEAD:{RUN_BRANCH}")
    far.plug_in()
    until(lambda: checkouts[0].git("rev-parse", "runbus/main") == later)
    assert (checkouts[0].path / "app.py").read_text() == FILES["app.py"]


def test_agents_given_one_folder_are_told_and_so_is_the_operator(api, tmp_path):
    (folder := tmp_path / "one").mkdir()
    (link := tmp_path / "link").symlink_to(folder)
    ada = api.hub.puppet(api.run, label="ada", workspace=str(folder))
    api.hub.puppet(api.run, label="apart", workspace=str(tmp_path))
    assert api.operator.log(api.run) == []

    other = api.operator.create_run(f"{api.run}-other").name
    flags = ("--run", other, "--label", "bob", "--workspace", link, "--headless")
    launched = api.hub.runbus("launch", *flags, "--", "sleep", "600")
    assert f"shares its workspace with {ada.name}" in launched.out + launched.err
    for run in (api.run, other):
        (text,) = api.hub.texts(run)
        assert "with an agent of another run" in text

    def concerns():
        return [each["cause"] for each in api.runbus("concern", "list").ok if each["kind"] == "workspace"]

    assert [str(folder) in each and "ada" in each and "bob" in each for each in concerns()] == [True]
    api.hub.stop_launched(other)
    until(lambda: not concerns())
