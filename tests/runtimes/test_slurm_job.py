"""Real Claude Code works in a real Slurm job, on a host that shares only files with its node."""

import pytest

from support.model import Call, Shell
from support.repos import Clone
from support.screen import Screen
from support.site import Gate, answer, mail_in
from support.slurm import COMPUTE_HOST

pytestmark = pytest.mark.timeout(400)

CHANGE = "uname -n > host && git add host && git commit -qm 'Name the host' && echo written-$((1+1))"


def test_claude_is_woken_lands_and_goes_on_in_a_new_job_after_the_time_limit(slurm, site, model, tmp_path):
    clone, gate, seen = Clone.new(tmp_path / "project"), Gate(), {}
    check = f'test "$(uname -n)" = {COMPUTE_HOST}'
    site.run = site.client.create_run("code", wake=True, repo=clone.path, check=check).name

    def script(turn):
        for id, text in mail_in(turn.fresh)[-1:]:
            if text == "hold-on":
                return gate.hold()
            if text == "write-the-change":
                return Shell(CHANGE)
            seen["conversation"] = turn.whole
            return answer(id, "still-here")
        if "written-2" in turn.fresh or "has not landed yet" in turn.fresh:
            return Call("runbus", "land", {})
        if "Landed " in turn.fresh:
            seen["landed"] = turn.fresh
            return "the-change-is-in"
        return None

    model.script = script
    options = {"allow_bus_tools": True, "workspace": None, "restart": "on-failure", "state": "starting"}
    agent = site.launch("claude", sbatch="--time=60", label="author", **options)
    agent.until(lambda: agent.record.detail and "trust" in agent.screen().lower())
    with Screen(["runbus", "agent", "terminal", agent.name], site.hub.env) as terminal:
        terminal.expect("trust")
        terminal.press(*(["Down"] if "\u276f No" in agent.screen() else []), "Enter")
        agent.becomes(state="ready", presence="idle", direct=True)

    agent.reaches(agent.direct("write-the-change"))
    (request,) = agent.until(lambda: site.hub.runbus("approvals", "--json").ok)
    assert "uname -n" in request["detail"]
    assert site.hub.runbus("approve", str(request["id"]), "--json").ok
    agent.until(lambda: "landed" in seen)
    assert "The check passed." in seen["landed"]
    assert site.hub.runbus("run", "pull", site.run, "--repo", str(clone.path), "--json").ok
    assert clone.git("show", "runbus/code/main:host") == COMPUTE_HOST
    agent.becomes(presence="idle")
    agent.until(
        lambda: sum(row["output"] for row in site.hub.runbus("usage", "--run", site.run, "--json").ok)
    )

    agent.direct("hold-on")
    agent.until(lambda: model.heard("hold-on"))
    agent.becomes(presence="busy")
    site.client.interrupt(agent.name)
    agent.becomes(presence="idle")
    gate.open()

    (first,) = slurm.live_jobs()
    slurm("scontrol", "update", f"JobId={first}", "TimeLimit=1")
    slurm.skip(100)
    agent.until(lambda: slurm.jobs()[first] == "TIMEOUT")
    agent.reaches(agent.direct("are-you-there"))
    agent.until(lambda: "still-here" in site.hub.texts(site.run))
    assert "write-the-change" in seen["conversation"] and "the-change-is-in" in seen["conversation"]
    assert list(slurm.jobs().values()) == ["TIMEOUT", "RUNNING"]

    site.client.stop_agent(agent.name)
    agent.until(lambda: not slurm.live_jobs())
