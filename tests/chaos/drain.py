"""The end of a run. With no more faults and no help from an operator, all that was begun must finish."""

import sqlite3
import time
from contextlib import closing

from support.waiting import until

from .journal import END, HUSH
from .rig import DRAIN_SECONDS, HISTORY, Crew


def drain(rig, team, traffic):
    """First waits until each kind of work has been done once, so that every check has something to judge."""
    client, within = rig.hub.client, Crew(rig.errors).within

    def backlog():
        down = [(node.name, node.state, node.detail) for node in client.nodes() if node.state != "connected"]
        return down or team.backlog() or traffic.backlog()

    if not within(DRAIN_SECONDS, lambda: rig.errors or all(team.done().values())):
        rig.errors.append(f"some work was never done: {team.done()}")
    (HISTORY / HUSH).touch()
    began = time.monotonic()
    within(DRAIN_SECONDS, lambda: rig.errors or not backlog())
    assert not rig.errors, "\n".join(rig.errors)
    team.pull()
    if time.monotonic() - began < DRAIN_SECONDS or not (left := backlog()):
        print(f"Drained in {time.monotonic() - began:.0f} s.")
        (HISTORY / END).touch()
        traffic.end()
        team.end()
    else:
        rig.errors.append(f"not drained: {left}")
    with rig.hub.database() as db, closing(sqlite3.connect(HISTORY / "runbus.db")) as copy:
        db.backup(copy)


def unhushed(client, journals):
    """The agents that have yet to say that they will begin nothing more, with what is known of each."""
    agents = [client.agent(each.name) for each in journals if '["hushed"]' not in each.path.read_text()]
    return [(it.name, it.state, it.kind == "launched" and client.logs(it.name, lines=12)) for it in agents]


def unresolved(client, run):
    return client.channel.call("GET", f"/v1/runs/{run}/receipts?unresolved=true&limit=3")


def close(client, run, exiting):
    """Closes a run, once the agents in `exiting` have ended by themselves and all have been stopped."""
    until(lambda: all(client.agent(name).state == "exited" for name in exiting), 60)
    agents = client.agents(run)
    for each in agents:
        (client.stop_agent if each.kind == "launched" else client.revoke_agent)(each.name)
    launched = [each.name for each in agents if each.kind == "launched"]
    until(lambda: all(client.agent(name).state == "stopped" for name in launched), 60)
    for notice in client.inbox():
        client.read(notice.id)
    client.close_run(run)
