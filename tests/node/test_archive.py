"""What a node does with a spool that it has archived."""

from runbus.rules.link.archives import ArchiveLocation, Retain
from runbus.rules.link.launches import Start, Stop


def test_an_archived_agent_is_never_started_again(node, helper):
    record = node.record("sh", "-c", "echo ran >>starts")
    helper.call(Start(record, 1))
    helper.exited()
    helper.call(Stop(record))
    helper.call(Retain(ArchiveLocation("hub", "r1", "ada")))
    assert "stopped" in helper.call(Start(record, 2)).detail
    assert (node.home / "starts").read_text() == "ran\n"
