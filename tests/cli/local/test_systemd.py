"""The systemd unit, as systemd itself reads it. Nothing here starts or contacts a service manager."""

import os
import sys
from pathlib import Path

import pytest

from runbus.cli.local.systemd import unit_text
from runbus.rules.platform.system import SERVICE_MANAGER
from support.hub import BIN, refused, run_command
from support.programs import need


@pytest.fixture
def env(tmp_path):
    if SERVICE_MANAGER != "systemd":
        pytest.skip("systemd runs only on Linux")
    return {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}


def service(verb, env):
    return run_command([BIN / "runbus", "service", verb, "--json"], env)


def as_systemd_reads(unit, env):
    command, env = [need("systemd-analyze"), "verify", "--user", unit], env | {"XDG_RUNTIME_DIR": env["HOME"]}
    verified = run_command(command, env)
    assert verified.status == 0 and "runbus.service" not in verified.err, verified.err
    return run_command(command, env | {"SYSTEMD_LOG_LEVEL": "debug"}).out


def test_the_unit_spares_agents_and_can_be_written_again_and_removed(env, tmp_path):
    installed = service("install", env).ok
    assert installed == service("install", env).ok
    assert {"systemctl --user enable --now runbus", "loginctl enable-linger"} <= {*installed["next"]}
    unit = Path(installed["unit"])
    assert unit == tmp_path / ".config/systemd/user/runbus.service"
    read = as_systemd_reads(unit, env)
    assert "KillMode: process" in read and "OOMPolicy: continue" in read
    assert f"RUNBUS_STATE_DIR={tmp_path}/.local/state/runbus\n" in read

    enabled = unit.parent / "default.target.wants" / unit.name
    enabled.parent.mkdir()
    enabled.symlink_to(unit)
    assert service("uninstall", env).status == 0
    assert not (unit.exists() or os.path.lexists(enabled))
    assert service("uninstall", env).code == "no-unit"


def test_odd_paths_reach_systemd_unchanged(env, tmp_path):
    python, state = tmp_path / "my é %h ${HOME};" / "python", "/a b/\"q\" 's' %h $HOME \\n é\nUser=x\\"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    unit = tmp_path / "runbus.service"
    unit.write_text(unit_text(str(python), state, "/my bin:/bin"))
    read = as_systemd_reads(unit, env)  # it checks that the program exists
    assert f"Environment: RUNBUS_STATE_DIR={state}\n" in read and "Environment: PATH=/my bin:/bin\n" in read
    assert refused(unit_text, "/it's/python", "/state", "/bin").code == "bad-unit"
    assert refused(unit_text, sys.executable, "/\udcff", "/bin").code == "bad-unit"


def test_the_units_command_is_runbus(env):
    line = next(it for it in unit_text("python", "/state", "/bin").splitlines() if it.startswith("ExecStart"))
    assert "foreground" in run_command([sys.executable, *line.split()[1:], "--help"], env).out


def test_someone_elses_unit_is_left_alone(env, tmp_path):
    unit = tmp_path / ".config/systemd/user/runbus.service"
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\n")
    assert service("install", env).code == service("uninstall", env).code == "bad-unit"
    assert unit.read_text() == "[Service]\n"
