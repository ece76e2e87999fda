"""Agents in the jobs of a real Slurm cluster, whose compute host shares only files with the nodes."""

import json
import time

import pytest

from support.hub import BIN
from support.slurm import Slurm, require
from support.waiting import until

from ..arrivals import Copy, Skipped, Void, exactly_once
from ..callers import execute
from ..cluster import PATIENCE, Cluster, cluster
from ..peers import beside_peers
from ..registry import Figure, Outcome, Trial, measurement
from .latency import rally

_LEAD = 'for _ in $(seq "$0"); do runbus-agent spawn worker || exit; done; exec sleep 3600'
_WORKER = 'runbus-agent send --to lead "$SLURM_JOB_ID"; exec sleep 3600'


@measurement
def slurm(trial: Trial) -> Outcome:
    """Mail between two Slurm jobs, a lead that spawns workers through the queue, and the calls to squeue."""
    try:
        require()
    except (pytest.skip.Exception, pytest.fail.Exception) as reason:
        raise Skipped(str(reason)) from None
    return beside_peers(_offline, trial)


def _offline(trial: Trial) -> Outcome:
    turns, workers, idle_seconds = (5, 2, 2) if trial.short else (50, 64, 120)
    (shared := trial.folder / "shared").mkdir()
    with Slurm(shared) as site, cluster(shared, 2) as bus:
        played = rally(bus, turns, sbatch="")
        figures = [
            Figure("job to job: median", played.median, "ms", at_most=300),
            Figure("job to job: p99", played.p99, "ms", at_most=300),
            *_spawns(site, bus, workers, idle_seconds),
        ]
    work = "agents in jobs on one compute host, which sees the 2 SSH nodes' folders through FUSE"
    return Outcome(work, figures, played.arrived + workers, bus.raised)


def _spawns(site: Slurm, bus: Cluster, count: int, idle_seconds: float) -> list[Figure]:
    """The lead runs on the node, so that the workers can have all of the compute host's CPUs."""
    client, team, node = bus.hub.client, bus.hub.folder / "runbus.toml", bus.nodes[0]
    each = 'headless = true\nrestart = "never"\ncommand = '
    team.write_text(
        f'run = "team"\nmax_spawns = {count}\n'
        f'[agents.lead]\nnode = "{node}"\nmay_launch = {{ worker = {count} }}\n'
        f"{each}{json.dumps(['sh', '-c', _LEAD, str(count)])}\n"
        f'[templates.worker]\nnodes = ["{node}"]\nsbatch = ""\n{each}{json.dumps(["sh", "-c", _WORKER])}\n'
    )
    before, began = site.queries(), time.monotonic()
    execute([BIN / "runbus", "up", team, "--confirm"], bus.hub.env)
    until(lambda: client.run("team").messages >= count, 4 * PATIENCE)
    seconds = time.monotonic() - began
    until(lambda: {agent.state for agent in client.agents("team")} == {"ready"}, PATIENCE)
    starting = site.queries() - before
    time.sleep(idle_seconds)
    idle = site.queries() - before - starting
    # Each job wrote its id, so a job that was lost or repeated shows.
    written = (Copy(each.body["text"], "lead", "") for each in client.log("team"))
    exactly_once((Copy(job, "lead", "") for job in site.live_jobs()), written)
    before, began = site.queries(), time.monotonic()
    execute([BIN / "runbus", "down", team, "--confirm"], bus.hub.env)
    parking, parking_calls = time.monotonic() - began, site.queries() - before
    if left := site.live_jobs():
        raise Void(f"These jobs were left behind: {left}.")
    return [
        Figure(f"a lead spawns {count} workers, until each has written", seconds, "s", headline=True),
        Figure("squeue calls while they start", starting, "", basis=f"in {seconds:.0f} s", headline=True),
        Figure("squeue calls while they run", idle * 60 / idle_seconds, "/min", at_most=2),
        Figure("down", parking, "s", basis=f"{parking_calls} squeue calls", headline=True),
    ]
