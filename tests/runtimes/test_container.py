"""Real Claude Code works in a real container, from which the rest of its account is out of reach."""

import os
import re
import shlex
from pathlib import Path

import psutil
import pytest

from runbus.client.home import socket_path
from runbus.rules.requests import NewLaunch
from support.hub import BIN
from support.model import Call, Shell
from support.programs import ROOT
from support.screen import Screen
from support.site import Launched
from support.sshd import make_key

pytestmark = pytest.mark.timeout(400)


def is_attached():
    return any("attach-session" in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def test_claude_in_a_container_is_woken_approved_and_lands(podman, site, hub, model, clone, tmp_path):
    # The check passes only in the image.
    check = "test -f /etc/skel/.claude.json && grep -q two app.py"
    site.run = site.client.create_run("code", wake=True, repo=clone.path, check=check).name
    neighbour = hub.puppet(site.run, headless=False)
    (hub.home / ".ssh").mkdir()
    make_key(hub.home / ".ssh/id_ed25519")
    closed = [
        Path(socket_path(str(hub.state))),
        hub.state / "runbus.db",
        hub.home / ".ssh/id_ed25519",
        Path(neighbour.env["RUNBUS_SPOOL"], "launch.json"),
        Path(neighbour.env["PWD"], "app.py"),
        next(Path(f"/tmp/tmux-{os.getuid()}").glob("runbus-*")),
        clone.path / "app.py",
    ]
    assert all(each.exists() for each in closed)
    seen = {}

    def script(turn):
        if "write-the-change" in turn.fresh:
            paths = shlex.join(["app.py", *map(str, closed)])
            look = f"for each in {paths}; do ! test -e $each || echo reached=$each; done"
            change = "echo \"print('two')\" > app.py && git commit -qam 'Print two'"
            return Shell(f"{look}; {change} && echo written-$((1+1))")
        if "written-2" in turn.fresh:
            seen["reached"] = re.findall(r"reached=([\w/.-]+)", turn.fresh)
        if "written-2" in turn.fresh or "has not landed yet" in turn.fresh:
            return Call("runbus", "land", {})
        if "Landed " in turn.fresh:
            seen["landed"] = turn.fresh
            return "all-is-landed"
        return None

    model.script = script
    runtime = site.runtime("claude")
    # It gets the settings that the example's image would give it.
    example = (ROOT / "examples/Containerfile").read_text()
    (runtime.home / ".claude.json").write_text(re.search(r"'(.*)' > /etc/skel/\.claude\.json", example)[1])
    settings = " ".join(f"--env={each}" for each in re.findall(r"(?m)^ENV (\S+)", example))
    launch = NewLaunch(
        command=["claude", *runtime.command[1:]],
        env={name: value for name, value in runtime.env.items() if name not in ("HOME", "PATH")},
        allow_bus_tools=True,
        container=podman.image,
        container_args=f"--volume={runtime.home}:/etc/skel:ro {settings}",
    )
    agent = Launched(site, site.client.launch(site.run, launch).name, runtime)
    agent.becomes(state="ready", presence="idle", direct=True)

    agent.reaches(agent.direct("write-the-change"), "session-included")
    (request,) = agent.until(lambda: hub.runbus("approvals", "--json").ok)
    assert "Print two" in request["detail"] and not seen
    assert hub.runbus("approve", str(request["id"]), "--json").ok
    agent.until(lambda: "landed" in seen)

    assert seen["reached"] == ["app.py"] and "The check passed." in seen["landed"]
    assert hub.runbus("run", "pull", site.run, "--repo", str(clone.path), "--json").ok
    assert clone.git("show", "runbus/code/main:app.py") == "print('two')"
    with Screen([BIN / "runbus", "agent", "terminal", agent.name], hub.env) as screen:
        screen.expect("all-is-landed")
        assert is_attached()
    agent.until(lambda: not is_attached())
    assert site.client.stop_agent(agent.name).state == "stopped"
    assert podman.containers() == []
