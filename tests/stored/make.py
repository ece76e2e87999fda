"""Writes format-N.tar.gz: what a user of this version has stored. Run it once for each new format.

PYTHONPATH=tests unshare --map-root-user --uts .venv/bin/python tests/stored/make.py N
"""

import shutil
import socket
import sys
import tarfile
from pathlib import Path

from runbus.client.joined import join
from runbus.rules.draft import Draft
from runbus.rules.joining import Join
from runbus.rules.requests import NewLaunch
from runbus.server import offline
from support.hub import Hub, note
from support.waiting import until

FOLDER = Path("/tmp/runbus-stored")
SCRIPT = """
runbus-agent wait && runbus-agent reply operator-1 'it is café'
echo junk > "$RUNBUS_SPOOL/outbox/junk.json"
runbus-agent send --to operator done
"""


def fill(hub):
    client = hub.client
    join(client.channel, Join(label="window"))
    client.send(note("waits on the controller", "window"), "general")
    client.create_run("old")
    client.send(Draft("finding", {"claim": "a\u2028b", "provenance": "computed"}, ["operator"]), "old")
    client.finish("old")
    hub.kill()
    offline.export_run(hub.state, "old", FOLDER / "export")
    offline.back_up(hub.state, FOLDER / "backup")

    hub.start()
    client.create_run("work")
    request = NewLaunch(
        "local", ["/bin/sh", "-c", SCRIPT], "worker", workspace="/", headless=True, grant_seconds=3650 * 86400
    )
    client.launch("work", request)
    client.send(Draft("question", {"text": "what is it?"}, ["worker"], subject="Ask"), "work", key="ask")
    client.wait("work", exited="worker", timeout=120)
    client.send(note("left unread", "worker"), "work")
    until(lambda: "node-stored" in hub.states("work").values())
    hub.runbus("stop")
    (spool,) = hub.state.glob("local/*/local/spools/*")
    (spool / "outbox/late.json").write_text(
        '{"key": "late", "to": ["operator"], "type": "note", "body": {"text": "sent while it was down"}}'
    )


def stored(entry):
    made_afresh = {"helper", "staging", "bin", "lock", "reserve", "controller.log"}
    return None if made_afresh & set(Path(entry.name).parts) or entry.isfifo() else entry


socket.sethostname("node")
try:
    hub = Hub(FOLDER)
    hub.env["PATH"] = "/usr/bin:/bin"
    with hub:
        fill(hub)
    with tarfile.open(Path(__file__).with_name(f"format-{sys.argv[1]}.tar.gz"), "w:gz") as tar:
        for name in ("state", "export", "backup"):
            tar.add(FOLDER / name, name, filter=stored)
finally:
    shutil.rmtree(FOLDER)
