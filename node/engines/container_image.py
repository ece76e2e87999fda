"""Looks into an image with a short-lived container, so that a launch that cannot work is refused."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Optional

from ...rules.link.launches import Resolve
from ...rules.refusal import Refusal, quote
from ...rules.shapes import load, parse
from ..launch.shim import PACKAGE
from ..layout import host_name
from .container_command import HOME, PYTHON, call, failure, remove, run_command

_SECONDS = 20
# Any Python 3 can run this, so an old one is named.
_PROBE = """
import json, os, shutil, sys
program, workspace, kit = sys.argv[1:]
found = shutil.which(os.path.normpath(os.path.join(workspace, program)) if "/" in program else program)
print(json.dumps(dict(
    python=sys.version_info[:2], path=os.environ.get("PATH", os.defpath), program=found,
    tools=[each for each in ("git", "tmux") if shutil.which(each)], reads_kit=os.access(kit, os.R_OK),
)))
"""
_NO_IMAGE = re.compile("image not known|no such image|unable to find image", re.IGNORECASE)
_NO_PYTHON = re.compile(f"{PYTHON}.*(not found|no such file)", re.IGNORECASE)
_ADD_PYTHON = f"Add Python 3.9 or later to the image, as `{PYTHON}` on its PATH."


@dataclass(frozen=True)
class Image:
    """What an image has: its PATH, and where the launch's `program` is."""

    python: list[int]
    path: str
    program: Optional[str]
    tools: list[str]
    reads_kit: bool


def examine(op: Resolve, engine: str, workspace: str) -> tuple[str, str]:
    """Return the program's path in the image and the image's PATH. Refuse if it lacks something."""
    image, called = _probe(op, engine, workspace), f"The image {quote(str(op.container))}"
    if image.python < [3, 9]:
        raise Refusal("no-python", f"{called} has Python {'.'.join(map(str, image.python))}.", _ADD_PYTHON)
    if not image.reads_kit:
        remedy = "Under SELinux, add --container-args=--security-opt=label=disable."
        raise Refusal("container", f"A container cannot read {PACKAGE}, though it is mounted.", remedy)
    if not op.headless and "tmux" not in image.tools:
        raise Refusal("no-tmux", f"{called} has no tmux.", "Add it to the image, or launch with --headless.")
    if op.checkout and "git" not in image.tools:
        raise Refusal("no-git", f"{called} has no git, which a checkout needs.", "Add it to the image.")
    in_checkout = op.checkout and "/" in op.program and not op.program.startswith("/")
    program = op.program if in_checkout else image.program
    if program is None:
        cause = f"{called} has no program {quote(op.program)} that can be run."
        raise Refusal("no-program", cause, "Add it to the image, or name it as the image does.")
    return program, image.path


def _probe(op: Resolve, engine: str, workspace: str) -> Image:
    name = f"runbus-probe-{os.urandom(6).hex()}"
    mounts = dict.fromkeys({PACKAGE, workspace} - {HOME}, False)
    command = [PYTHON, "-I", "-S", "-c", _PROBE, op.program, workspace, f"{PACKAGE}/node/runner.py"]
    done = call(run_command(op, engine, mounts, ["--rm", f"--name={name}"], command), _SECONDS)
    if done is None:
        with suppress(Refusal):
            remove(engine, name)
    elif done.returncode == 0:
        with suppress(Refusal):
            return load(Image, parse(done.stdout))
    said, called = failure(engine, done), os.path.basename(engine)
    if _NO_IMAGE.search(said):
        remedy = f"Build it on {host_name()} with `{called} build`, or fetch it with `{called} pull`."
        raise Refusal("no-image", said, remedy)
    if _NO_PYTHON.search(said):
        raise Refusal("no-python", said, _ADD_PYTHON)
    remedy = f"Check --container-args, and that `{called} run` can start this image on {host_name()}."
    raise Refusal("container", said, remedy)
