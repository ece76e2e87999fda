"""Agents in real Podman containers, with a script in place of a runtime."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runbus.cli.commands.team.file import read_team
from runbus.node.engines import container_command
from runbus.node.launch import shim
from runbus.rules.engines import EngineTrial
from runbus.rules.link.archives import ArchiveLocation, Retain
from runbus.rules.link.checks import TryEngine
from runbus.rules.link.launches import Resolve, Start, Stop
from runbus.rules.requests import NewLaunch
from support.hub import Hub, refused
from support.piped_helper import Node
from support.podman import USER
from support.programs import PACKAGES, ROOT
from support.waiting import until

# It notes each start in its home, says what it sees, and exits with 3 the first time.
AGENT = """
import json, os, subprocess, sys, time
with open(os.path.expanduser("~/starts"), "a+") as starts:
    starts.write("x"), starts.seek(0)
    count = len(starts.read())
mounts = [line.split() for line in open("/proc/self/mounts")]
seen = dict(
    starts=count, env=dict(os.environ), home=sorted(os.listdir(os.environ["HOME"])),
    status=dict(line.split(":") for line in open("/proc/self/status") if line.startswith(("Cap", "NoNew"))),
    writable=[each[1] for each in mounts if each[1].startswith(("/tmp/", "/home/")) and each[3][:2] == "rw"],
)
open(f"seen-{count}", "w").write(json.dumps(seen))
subprocess.run(["runbus-agent", "send", "--to", "operator", f"start {count}"], check=True)
print("printed inside", flush=True)
sys.exit(3) if count == 1 else time.sleep(600)
"""


def test_an_agent_gets_only_what_is_named_resumes_in_its_home_and_is_removed(podman, tmp_path):
    # This Podman is killed once it has started an agent's container, so the helper never gets its reply.
    (folder := tmp_path / "bin").mkdir()
    real, calls = shutil.which("podman"), tmp_path / "calls"
    (folder / "podman").write_text(
        f'#!/bin/sh\necho "$@" >>{calls}\n'
        f'case "$*" in *--detach*) {real} "$@" >/dev/null; kill -9 $$;; esac\nexec {real} "$@"\n'
    )
    (folder / "podman").chmod(0o755)
    hub = Hub(tmp_path / "hub")
    hub.env |= {"PATH": f"{folder}:{hub.env['PATH']}", "https_proxy": "of-the-account"}
    (workspace := tmp_path / 'a,b:"c"').mkdir()
    (workspace / "agent.py").write_text(AGENT)
    launch = NewLaunch(
        command=["python3", "agent.py"],
        workspace=str(workspace),
        headless=True,
        container=podman.image,
        env={"NAMED": "named-secret"},
        local_env={"UNNAMED": "of-the-shell", "PATH": "/of-the-shell"},
    )
    with hub, hub.checked():
        run = hub.client.create_run("work").name
        name = hub.client.launch(run, launch).name
        hub.becomes(name, "exited")
        assert hub.client.agent(name).exit_code == 3 and "printed inside" in hub.client.logs(name)
        hub.client.resume_agent(name)
        until(lambda: hub.texts(run) == ["start 1", "start 2"])

        seen = json.loads((workspace / "seen-2").read_text())
        assert seen["home"] == [".seed", "starts"] and seen["env"]["NAMED"] == "named-secret"
        assert "of-the-" not in str(seen["env"])
        assert int(seen["status"]["CapBnd"], 16) == 0 and int(seen["status"]["NoNewPrivs"]) == 1
        spool = Path(seen["env"]["RUNBUS_SPOOL"])
        own = spool.parents[1] / "launches" / name
        expected = ["/home/agent", workspace, spool, own / "attempts", own / "reports", own / "own"]
        assert sorted(seen["writable"]) == sorted(map(str, expected))
        assert not any(b"of-the-shell" in each.read_bytes() for each in own.glob("*.json"))
        (container,) = podman.containers()
        commands = [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]
        assert "named-secret" not in f"{commands} {calls.read_text()} {podman('inspect', container)}"

        assert hub.client.stop_agent(name).state == "stopped"
        assert podman.containers() == [] and calls.read_text().count("--detach") == 2


def test_a_containers_end_is_named_once_podman_answers_and_its_home_goes_at_archival(podman, tmp_path):
    (program := tmp_path / "podman").write_text(
        f'#!/bin/sh\n[ ! -e "$0.down" ] || {{ echo "storage is locked" >&2; exit 125; }}\n'
        f'exec {shutil.which("podman")} "$@"\n'
    )
    program.chmod(0o755)
    node = Node(tmp_path, sys.executable)
    helper, records = node.connect(), {}
    options = {"workspace": container_command.HOME, "container": podman.image, "engine_program": str(program)}
    for name in ("ada", "bob"):
        record = node.record("sh", "-c", "mkdir keys; touch keys/login; exec sleep 600", agent=name)
        records[name] = replace(record, **options)
        helper.call(Start(records[name], 1))
        until(Path(node.launch(name).container_home, "keys/login").exists)
    helper.close()  # a new helper asks at once

    ada, bob = sorted(podman.containers())
    (down := tmp_path / "podman.down").touch()
    helper = node.connect()
    until(lambda: "podman said: storage is locked" in (helper.exchange().process.detail or ""))
    assert helper.exchange().process.state == "unknown"
    assert "storage is locked" in refused(helper.call, Stop(records["bob"])).message
    assert refused(helper.call, Start(records["ada"], 2)).code == "still-running"
    helper.close()

    down.unlink()
    podman("kill", ada, bob)
    podman("wait", ada, bob)
    podman("rm", "--force", bob)
    helper = node.connect()
    killed = helper.exited()
    assert killed.exit_code == 137 and killed.detail.startswith("Its container was killed")
    assert helper.exited("bob").detail.startswith("Its container was removed")

    (home := Path(node.launch().container_home)).joinpath("keys").chmod(0o500)
    helper.call(Stop(records["ada"]))
    helper.call(Retain(ArchiveLocation("hub", "r1", "ada")))
    assert not home.exists() and os.path.exists(node.launch("bob").container_home)
    helper.close()


def test_a_launch_that_cannot_work_is_refused_with_the_next_step(podman, hub, run, tmp_path):
    def refusal(image=podman.image, program="sh", **options):
        found = refused(hub.client.launch, run, NewLaunch(command=[program], container=image, **options))
        return f"{found.code}: {found.message}"

    def holds(text, *parts):
        assert all(part in text for part in parts), text

    holds(refusal("localhost/absent"), "no-image", "image not known", "`podman build`")
    holds(refusal(podman.image_without_python), "no-python", "executable file not found", "Python 3.9")
    holds(refusal(program="absent"), "no-program", "Add it to the image")
    holds(refusal(container_args="--no-such-option"), "unknown flag: --no-such-option", "--container-args")
    holds(refusal(container_args="--name=mine"), "invalid", "runbus decides --name")
    holds(refusal("--privileged"), "invalid", "cannot name an image")
    holds(refusal(workspace="~"), "unsafe-workspace", "the account's home")
    (tmp_path / "link").symlink_to(hub.state)
    holds(refusal(workspace=str(tmp_path / "link")), "unsafe-workspace", "other agents' files")
    tried = hub.client.try_engine(EngineTrial(container="localhost/absent"))
    assert tried.result == "failed" and "image not known" in f"{tried.detail}"
    assert podman.containers() == [] and hub.client.agents(run) == []


def test_rootless_podman_passes_doctor_and_its_files_are_the_accounts(podman, monkeypatch):
    root = Path("/tmp/account")  # pytest's folders, and perhaps this repository, are closed to it
    for package in PACKAGES:
        shutil.copytree(ROOT / package, root / "kit" / package)
    monkeypatch.setattr(shim, "PACKAGE", str(root / "kit"))
    node = Node(root, "/usr/bin/python3")
    (workspace := root / "work").mkdir()
    helper = node.connect(podman.add_account(node.home))

    tried = helper.call(TryEngine(EngineTrial(container=podman.image)))
    assert (tried.name, tried.result) == ("container", "ok"), tried
    record = node.record("sh", "-c", "id -u > made")
    record = replace(record, workspace=str(workspace), container=podman.image)
    helper.call(Start(record, 1))
    assert helper.exited().exit_code == 0
    assert (workspace / "made").stat().st_uid == int((workspace / "made").read_text()) == USER
    helper.call(Stop(record))


@pytest.mark.parametrize(
    ("says", "options"),
    [
        ("podman version 4", ["--user=7:8", "--userns=keep-id"]),
        ("Docker [name=seccomp]", ["--user=7:8"]),
        ("Docker [name=rootless]", ["--user=0:0"]),
    ],
)
def test_the_container_runs_as_the_user_who_maps_to_this_account(says, options, tmp_path, monkeypatch):
    (program := tmp_path / "engine").write_text(f"#!/bin/sh\necho '{says}'\n")
    program.chmod(0o755)
    monkeypatch.setattr(os, "getuid", lambda: 7)
    monkeypatch.setattr(os, "getgid", lambda: 8)
    op = Resolve("sh", None, True, container="image")
    command = container_command.run_command(op, str(program), {}, [], ["sh", "-c", "true"])
    assert [each for each in command if each.startswith("--user")] == options
    assert command[-4:] == ["--", "image", "-c", "true"]


def test_the_example_team_gives_each_agent_a_container(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    team = read_team(ROOT / "examples/containers.toml", hub_is_here=True)
    assert team.agents["lead"].container == team.templates["worker"].container == "localhost/agents"
