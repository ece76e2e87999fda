"""Admitting a message that names a commit."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.federation import Switch
from runbus.store.federation import peers
from support.hub import note, refused


def test_no_commit_goes_to_a_peer(store):
    store.tx.connection.execute("UPDATE hub SET public_url = 'https://home.example'")
    peers.switch(store.tx, THE_OWNER, Switch(True))
    peers.add(store.tx, THE_OWNER, "https://peer.example")
    assert (
        refused(store.send, THE_OWNER, note("x", "someone@peer.example", commit="1" * 40)).code
        == "unsupported"
    )
