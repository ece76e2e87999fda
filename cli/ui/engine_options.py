"""The options that choose an engine, which `launch` and `doctor` share."""

from collections.abc import Callable
from typing import get_args

import click

from ...rules.engines import ContainerEngine

_OPTIONS = [
    click.option(
        "--sbatch", metavar="ARGS", help="Run it as a Slurm job, with these options of sbatch. '' is none."
    ),
    click.option("--container", metavar="IMAGE", help="Run it in a container of this image."),
    click.option("--container-args", metavar="ARGS", help="More options for `podman run` or `docker run`."),
    click.option(
        "--container-engine",
        type=click.Choice(get_args(ContainerEngine)),
        help="By default Podman if the node has it, and otherwise Docker.",
    ),
]


def with_engine(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
