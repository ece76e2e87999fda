"""The options that choose an engine, from flags, saved launches, team files and templates."""

import json

import pytest

from runbus.agent.mailbox.spool_channel import SpoolChannel
from runbus.node.layout import Spool
from runbus.rules.engines import EngineTrial
from runbus.rules.requests import NewLaunch
from support.hub import note, refused
from support.waiting import until

_TEAM = """
run = "queue"

[agents.lead]
command = ["sleep", "600"]
headless = true
sbatch = "--partition={partition} --time=1"
may_launch = {{ worker = 1 }}

[templates.worker]
command = ["sleep", "600"]
headless = true
sbatch = "--partition=closed --comment=of-the-template"
"""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sbatch": "", "container": "image"}, "not both"),
        ({"container": "--privileged"}, "cannot name an image"),
        ({"container_args": "--memory=1g"}, "need its image"),
        ({"container_engine": "docker"}, "need its image"),
        ({"sbatch": "--comment='open"}, "open quote"),
        ({"sbatch": "script.sh"}, "no option"),
        ({"container": "image", "container_args": "-v " * 2000}, "4,096"),
    ],
)
def test_bad_options_are_refused_before_a_node_is_asked(api, options, words):
    launch = refused(api.operator.launch, api.run, NewLaunch("nowhere", ["true"], **options))
    trial = refused(api.operator.try_engine, EngineTrial("nowhere", **options))
    assert (launch.code, trial.message) == ("invalid", launch.message)
    assert words in launch.message


def test_a_team_waits_in_the_queue_quietly_and_outlasts_a_time_limit(slurm, hub, tmp_path):
    def up(partition):
        (tmp_path / "runbus.toml").write_text(_TEAM.format(partition=partition))
        return hub.runbus("up", "--confirm", "--json", cwd=tmp_path)

    client = hub.client
    assert "agents.lead.sbatch: Slurm did not accept" in up("missing").json["error"]["message"]
    assert up("closed").ok["needs"] == []
    until(lambda: "PartitionDown" in (client.agent("lead").detail or ""))
    lead, (first,) = client.agent("lead"), slurm.jobs()
    assert (lead.state, lead.job) == ("starting", first)
    printed = hub.runbus("agent", "show", "lead")
    shown = " ".join(printed.out.split())
    assert "presence" not in shown and "keeps its options" in printed.err
    assert all(each in shown for each in ("PartitionDown", f"job {first}", "sbatch --partition=closed"))
    hub.reaches("queue", client.send(note("early", "lead"), "queue"), "node-stored")

    # The test asks as the lead's tool would. No field of a spawn, and no other route, takes these options.
    (spool,) = hub.state.glob(f"local/*/local/spools/{lead.name}")
    call = SpoolChannel(Spool(str(spool))).call
    wider = {"sbatch": "--partition=main"}
    assert refused(call, "POST", "/v1/spawns", {"template": "worker", **wider}).code == "unknown-field"
    assert refused(call, "POST", "/v1/runs/queue/agents", {"command": ["true"], **wider}).code == "forbidden"
    assert refused(call, "POST", "/v1/doctor/engine", wider).code == "forbidden"
    worker = call("POST", "/v1/spawns", {"template": "worker"})["name"]
    until(lambda: client.agent(worker).job)
    assert slurm("squeue", "-h", "-j", client.agent(worker).job, "-o", "%k") == "of-the-template"
    assert not [each for each in client.status().warnings if "queued" in each]
    assert client.stop_agent(worker).state == "stopped"

    slurm("scontrol", "update", "PartitionName=closed", "State=UP")
    hub.becomes("lead", "ready")
    slurm.skip(100)
    until(lambda: (now := client.agent("lead")).job not in (None, first) and now.state == "ready", 90)
    assert slurm.jobs()[first] == "TIMEOUT"

    saved = ("--save-profile", "job", "--run", "queue", "--headless", "--sbatch", "")
    assert hub.runbus("launch", "--json", *saved, "--", "true").ok["sbatch"] == ""
    assert hub.runbus("launch", "--json", "--profile", "job").ok["job"]
    tried = hub.runbus("doctor", "--json", "--sbatch", "--partition=missing")
    assert (tried.status, tried.json[-1]["name"]) == (1, "local: slurm")
    assert "partition" in tried.json[-1]["detail"]

    until(lambda: [each.state for each in client.agents("queue")].count("exited") == 2)
    last = client.agent("lead").job
    assert hub.runbus("run", "finish", "queue", "--confirm", "--cancel-unread", "--json").ok
    assert hub.runbus("bus-archive", "--run", "queue", "--output", tmp_path / "out", "--confirm", "--json").ok
    (about,) = (tmp_path / "out").rglob("run.json")
    exported = next(each for each in json.loads(about.read_text())["agents"] if each["name"] == lead.name)
    assert (exported["job"], exported["sbatch"]) == (last, "--partition=closed --time=1")
    assert slurm.live_jobs() == {}
