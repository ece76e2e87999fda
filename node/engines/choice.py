"""Which engine a launch has. Each is loaded on first use."""

from importlib import import_module
from typing import Union

from ...rules.engines import EngineTrial
from ...rules.link.launches import LaunchRecord, Resolve
from ...rules.link.wire import ProcessState
from ..disk import exists
from ..launch import attempts
from ..layout import LaunchFolder
from .engine import Engine

NAMES = ("tmux", "headless", "slurm", "container")


def named(name: str) -> Engine:
    return import_module(f"{__package__}.{name}").ENGINE


def name_of(launch: Union[LaunchRecord, Resolve, EngineTrial]) -> str:
    if launch.sbatch is not None:
        return "slurm"
    if launch.container is not None:
        return "container"
    return "headless" if launch.headless else "tmux"


def engine_of(launch: Union[LaunchRecord, Resolve]) -> Engine:
    return named(name_of(launch))


def process_of(launch: LaunchFolder) -> ProcessState:
    """Return the state of the agent's latest attempt. The record is read only if it has had a job."""
    if exists(launch.jobs) and exists(launch.record):
        return engine_of(attempts.record_of(launch)).process(launch)
    return attempts.process(launch)
