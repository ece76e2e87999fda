"""What an agent can do between SIGTERM and its end, and a finish that is cut short just then."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

from runbus.rules.requests import NewLaunch
from support.hub import refused
from support.waiting import until


def trapping(hub, run, words):
    ready = hub.folder / "trapped"
    script = f"last() {{ {words}; }}; trap last TERM; touch {ready}; while :; do sleep 0.1; done"
    agent = hub.client.launch(run, NewLaunch("local", ["sh", "-c", script], headless=True))
    until(ready.exists)
    return agent.name


def test_the_tool_answers_an_agent_that_is_being_stopped(hub, run):
    send = "runbus-agent send --to operator"
    asks = "runbus-agent agents && ! runbus-agent wait"
    name = trapping(hub, run, f"{send} first && {asks} && {send} second && exit 0")
    hub.client.stop_agent(name)
    hub.becomes(name, "stopped")
    assert (hub.texts(run), hub.client.agent(name).exit_code) == (["first", "second"], 0)


def test_an_interrupted_finish_is_offered_again_with_its_flags(hub):
    run, dying, output = hub.client.create_run("beta").id, hub.folder / "dying", hub.folder / "an archive"
    trapping(hub, run, f"touch {dying}")
    with ThreadPoolExecutor() as pool:
        pool.submit(hub.new_client().finish, run, successor="beta", archive=str(output))
        until(dying.exists)
        hub.kill()
    hub.start()
    refusal = refused(hub.client.launch, run, NewLaunch("local", ["true"], headless=True))
    (command,) = re.findall("`runbus (.*)`", refusal.message)
    assert any(command in each for each in hub.client.status().warnings)
    done = hub.runbus(*shlex.split(command), "--confirm", "--json").ok
    assert (done["successor"]["name"], done["archive"]["output"]) == ("beta", str(output))
    assert not hub.client.status().warnings
