"""An agent's tool, terminal and checks work in a Slurm job, whose host shares only files with the node."""

import json
import shlex

from runbus.rules.requests import NewLaunch
from support.hub import note
from support.landers import Gate
from support.programs import need
from support.repos import Clone
from support.screen import Screen
from support.slurm import COMPUTE_HOST
from support.viewer import viewing
from support.waiting import until

SHELL = 'echo ready; while read -r line; do eval "$line"; done'


def test_an_agent_in_a_job_is_typed_to_and_mails_calls_and_lands_from_there(slurm, hub, tmp_path):
    need("tmux")
    gate, client = Gate(tmp_path), hub.client
    check = f'echo "$(uname -n) $SLURM_JOB_ID" > {tmp_path}/checked; {gate.command}'
    run = client.create_run("code", repo=Clone.new(tmp_path / "project").path, check=check).name
    shell = {**hub.env, "SLURM_JOB_ID": "of-the-shell", "XDG_RUNTIME_DIR": "/run/user/of-the-login-host"}
    name = client.launch(run, NewLaunch("local", ["sh", "-c", SHELL], "a", sbatch="", local_env=shell)).name
    until(lambda: client.agent(name).state == "ready")
    (job,) = slurm.live_jobs()
    printed, data = tmp_path / "printed", tmp_path / "data.txt"
    data.write_text("a file")

    with viewing(hub, hub.token("ada", "launch")) as viewer:
        viewer.sees(["ready"])
        viewer.enter("uname -n")
        viewer.sees(["ready", "uname -n", COMPUTE_HOST])

    with Screen(["runbus", "agent", "terminal", name], hub.env) as terminal:

        def begin(line):
            printed.unlink(missing_ok=True)
            terminal.enter(f"({line}) > {printed}.new; mv {printed}.new {printed}")

        def output():
            until(printed.exists)
            return printed.read_text()

        def tool(*words):
            begin(shlex.join(["runbus-agent", *words, "--json"]))
            return json.loads(output())

        terminal.expect(COMPUTE_HOST)
        begin('echo "$SLURM_JOB_ID $XDG_RUNTIME_DIR"')
        assert output().split() == [job]

        begin("runbus-agent wait")
        client.send(note("for-the-job", name), run)
        assert "1 unread" in output()
        assert name in json.dumps(tool("agents"))
        tool("send", "--to", "operator", "--attach", str(data), "from-the-job")
        assert [each.name for each in client.log(run)[-1].attachments] == ["data.txt"]

        begin("touch hold && git add hold && git commit -qm Hold && runbus-agent land --json")
        gate.reached()
        assert (tmp_path / "checked").read_text().split() == [COMPUTE_HOST, job]
        assert hub.runbus("run", "landings", run, "--cancel", "1", "--json").ok
        assert "landing-cancelled" in output()
        begin("git mv hold go && git commit -qm Go && runbus-agent land")
        assert "The check passed." in output()

        begin("git mv go hold && git commit -qm Again && runbus-agent land --timeout 0; setsid -f sleep 600")
        gate.reached(3)
        terminal.enter("exit 3")
        until(lambda: client.agent(name).state == "exited")

    assert (client.agent(name).exit_code, slurm.jobs()[job]) == (3, "FAILED")
    until(lambda: "only in its agent's job" in json.dumps(hub.runbus("run", "landings", run, "--json").ok))
    assert len(gate.starts()) == 3
