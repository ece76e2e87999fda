"""Disks that fill: small ones, mounted where only the test sees them."""

from support.disks import fill, small_disk
from support.hub import Hub, note, refused
from support.sshd import Sshd
from support.waiting import until


def disk_warnings(hub):
    return [each for each in hub.client.status().warnings if "MiB free" in each]


def disk_concerns(hub):
    """The id of each stored concern about a disk, and whether it has ended."""
    with hub.database() as db:
        return db.execute("SELECT id, ended NOT NULL FROM concern WHERE subject LIKE 'disk%'").fetchall()


def test_a_hub_on_a_full_disk_warns_first_and_then_still_reads_and_stops(offline, tmp_path):
    hub = Hub(tmp_path / "hub")
    disk = small_disk(hub.state)
    with hub:
        hub.client.create_run("work")
        agent, patient = hub.puppet("work"), hub.puppet("work")
        mail = [agent.mail.send(note("t", "operator")).sent for _ in range(20)]
        hub.reaches("work", hub.client.send(note("unread", agent.name), "work"), "node-stored")
        assert disk_warnings(hub) == []
        fill(disk, leaving=4 * 2**20)
        assert str(hub.state) in disk_warnings(hub)[0]
        until(lambda: disk_concerns(hub))

        for each in mail:
            fill(disk)  # whatever filled it takes all that is given up
            hub.client.read(each.id, "work")
        assert hub.client.unread() == 0
        assert refused(hub.client.send, note("t", agent.name), "work").code == "storage"
        fill(disk, leaving=2**20)  # enough for a spool, and too little for the reserve
        assert "disk" in patient.mail.send(note("later", "operator")).waiting
        until(lambda: hub.http("GET", "/health")[0] == 503)
        fill(disk)
        assert hub.client.stop_agent(agent.name).state == "stopped"
        assert not agent.processes()

        hub.runbus("stop", "--json").ok  # noqa: B018
        fill(disk)
        assert hub.restart().client.agent(agent.name).state == "stopped"
        (disk / "filler").unlink()
        until(lambda: hub.texts("work")[-1] == "later" and hub.http("GET", "/health")[0] == 200)
        assert disk_warnings(hub) == []


def test_status_warns_of_a_nodes_disk_while_it_is_short(offline, hub, tmp_path):
    disk = small_disk(hub.folder / "node-far")
    with Sshd(tmp_path / "sshd") as sshd:
        hub.add_node("far", sshd)
        assert disk_warnings(hub) == []
        fill(disk, leaving=4 * 2**20)
        until(lambda: disk_warnings(hub))
        assert "far" in disk_warnings(hub)[0]
        ((first, _),) = until(lambda: disk_concerns(hub))
        hub.restart()
        until(lambda: disk_warnings(hub))
        assert disk_concerns(hub) == [(first, False)]
        (disk / "filler").unlink()
        until(lambda: not disk_warnings(hub))
        until(lambda: disk_concerns(hub) == [(first, True)])
