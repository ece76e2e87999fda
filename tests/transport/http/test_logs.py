import secrets
import subprocess
import sys

from support.hub import Hub, note, refused
from support.party import Party
from support.waiting import until

FLOOD = """
import pathlib, sys
from loguru import logger
from runbus.server.logs import start_logging
start_logging(pathlib.Path(sys.argv[1]), False)
for number in range(80):
    logger.info("line {} {}", number, "x" * 999_000)
"""


def test_the_log_rotates_into_a_few_private_files(tmp_path):
    subprocess.run([sys.executable, "-c", FLOOD, tmp_path], check=True, umask=0)
    files = [path.stat() for path in tmp_path.iterdir()]
    assert len(files) == 6
    assert all(file.st_size <= 10e6 and file.st_mode & 0o777 == 0o600 for file in files)
    assert "line 79 " in (tmp_path / "controller.log").read_text()
    for path in list(tmp_path.iterdir()):
        assert "line 0 " not in path.read_text()
        path.unlink()


def test_the_log_holds_no_secret_and_no_message_even_after_a_fault(tmp_path):
    private = secrets.token_hex(8)
    with Hub(tmp_path) as hub:
        party, token = Party(hub), hub.token("ada", "send")
        invite = party.invite().invite
        member, agent = party.enter(invite), hub.puppet(party.run, env={"KEY": private})
        member.send(note(private, agent.name, subject=private))
        assert agent("send", "--to", "operator", private).status == 0
        agent.drop("broken.json", f'{{"text": "{private}'.encode())
        until(lambda: hub.client.agent(agent.name).rejects)
        path = f"/v1/runs/{party.run}/messages"
        assert hub.http("POST", path, f'{{"{private}": 1', token=token)[0] == 400
        assert hub.http("GET", f"/v1/search?q={private}", token=private)[0] == 401

        with hub.database() as db:
            for table in ("message", "launch"):
                db.execute(
                    f"CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(ABORT, 'x'); END"
                )
        refused(member.send, note(private, "operator", subject=private))
        refused(hub.puppet, party.run, env={"KEY": private})
        hub.client.shutdown()
        hub.process.wait()
    for log in (hub.log(), (hub.state / "controller.log").read_text()):
        assert "Traceback" in log and "IntegrityError" in log
        assert [each for each in (private, token, invite, member.token) if each in log] == []
