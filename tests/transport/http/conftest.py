import warnings

import pytest

from runbus.transport.http.app import make_app
from support.hub import Hub
from support.scene import scene_on

_PROGRAMS = ("sbatch", "squeue", "scancel", "scontrol", "srun", "podman", "docker", "ssh")


@pytest.fixture
def routes():
    """Each route of the app, as its method and its path."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*without a body marker")
        found = make_app().routes
    return {f"{way} {it.path_format}" for it in found for way in it.methods - {"OPTIONS"} or {"WEBSOCKET"}}


@pytest.fixture
def fenced_hub(tmp_path):
    """A controller that finds only stand-ins for Slurm, Podman, Docker and ssh. A call of one fails the test.

    `doctor` may ask for a version.
    """
    made, fence, calls = Hub(tmp_path / "hub"), tmp_path / "fence", tmp_path / "calls"
    fence.mkdir()
    calls.touch()
    for name in _PROGRAMS:
        (fence / name).write_text(f'#!/bin/sh\n[ "$*" = --version ] || echo "$0 $*" >> {calls}\nexit 1\n')
        (fence / name).chmod(0o700)
    made.env["PATH"] = f"{fence}:{made.env['PATH']}"
    (made.home / ".profile").write_text(f"PATH={fence}:$PATH\n")
    with made:
        yield made
    assert calls.read_text() == ""
    assert "Traceback" not in made.log(), made.log()


@pytest.fixture
def scene(fenced_hub, tmp_path):
    with scene_on(fenced_hub, tmp_path) as made:
        yield made
