"""Blobs in the store: what keeps one, what frees it, and what is refused."""

from hashlib import sha256

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft, as_written
from runbus.rules.federation import Switch
from runbus.rules.limits import Limits
from runbus.rules.work.attachments import Attachment
from runbus.store.db import hub
from runbus.store.federation import peers
from runbus.store.mail import blobs
from runbus.store.views import concerns
from support.hub import drifted_counters, note, refused


def described(content):
    return Attachment("a.txt", len(content), sha256(content).hexdigest())


def supply(store, caller, content):
    file = described(content)
    assert not blobs.begin(store.tx, caller, file.sha256, file.size)
    blobs.incoming(blobs.state_of(store.tx), caller.name, file.sha256).write_bytes(content)
    blobs.keep(store.tx, caller.name, file.sha256, file.size)
    return file


def test_a_key_from_before_attachments_still_fits_its_message():
    assert as_written("r", note("x", "a")) == b'["r","note",{"text":"x"},["a"],[],null,null,null]'


def test_a_sweep_frees_only_what_no_message_or_recent_upload_names(store, tmp_path):
    ada, tx = store.agent(), store.tx
    sent, unsent = supply(store, ada, b"sent"), supply(store, ada, b"never sent")
    store.send(ada, note("x", "operator", attachments=[sent]))
    blobs.drop_unused(tx, 60)
    assert blobs.strays(tx) == [] and hub.facts(tx)["total_file_bytes"] == 14
    blobs.drop_unused(tx, -60)
    assert (
        blobs.strays(tx) == [blobs.path(tmp_path, unsent.sha256)] and hub.facts(tx)["total_file_bytes"] == 4
    )
    assert refused(store.send, ada, note("x", "operator", attachments=[unsent])).code == "missing-attachment"


def test_a_blob_that_is_supplied_again_during_a_sweep_stays(store, tmp_path):
    ada, tx = store.agent(), store.tx
    again, gone = supply(store, ada, b"again"), supply(store, ada, b"gone")
    blobs.drop_unused(tx, -60)
    listed = blobs.strays(tx)
    store.send(ada, note("x", "operator", attachments=[supply(store, ada, b"again")]))
    blobs.discard(tx, listed)
    assert blobs.path(tmp_path, again.sha256).exists() and not blobs.path(tmp_path, gone.sha256).exists()


def test_files_to_a_peer_are_refused(store):
    store.tx.connection.execute("UPDATE hub SET public_url = 'https://home.example'")
    peers.switch(store.tx, THE_OWNER, Switch(True))
    peers.add(store.tx, THE_OWNER, "https://peer.example")
    draft = note("x", "operator", cc=["someone@peer.example"], attachments=[supply(store, THE_OWNER, b"x")])
    assert refused(store.send, THE_OWNER, draft).code == "unsupported"


def test_room_is_judged_alike_whether_or_not_the_hub_has_the_blob(store):
    ada, eve, tx = store.agent(), store.agent(), store.tx
    tx.limits = Limits(total_file_bytes=10)
    held, new = supply(store, ada, b"123456"), described(b"654321")
    first, second = (refused(blobs.begin, tx, eve, each.sha256, each.size) for each in (held, new))
    assert (first.code, first.message) == ("capacity", second.message)
    assert blobs.begin(tx, ada, held.sha256, held.size)
    assert refused(store.send, ada, note("x", "operator", attachments=[held, new])).code == "too-large"


def test_an_upload_needs_room_on_the_disk_and_a_sender_has_only_so_many(store):
    ada, tx = store.agent(), store.tx
    tx.limits = Limits(file_bytes=2**53, total_file_bytes=2**53)
    assert refused(blobs.begin, tx, ada, "f" * 64, 2**52).code == "storage"
    for number in range(blobs.MAX_UPLOADS):
        blobs.begin(tx, ada, f"{number:064x}", 0)
    assert refused(blobs.begin, tx, ada, "f" * 64, 0).code == "capacity"
    assert not blobs.begin(tx, ada, "0" * 64, 0) and not blobs.begin(tx, store.agent(), "f" * 64, 0)


def test_no_sender_can_take_the_partial_file_of_another_for_its_own(tmp_path):
    places = [str(blobs.incoming(tmp_path, name, "0" * 64)).lower() for name in ("a", "A", "a.part")]
    assert len({*places, *(f"{each}.part" for each in places)}) == 6


def test_a_new_upload_repairs_a_damaged_blob(store, tmp_path):
    blob = blobs.path(tmp_path, supply(store, store.agent(), b"sound").sha256)
    blob.write_bytes(b"wrong")
    supply(store, store.agent(), b"sound")
    assert blob.read_bytes() == b"sound"
    assert [each.read_bytes() for each in blobs.strays(store.tx)] == [b"wrong"]


def test_a_sender_is_warned_of_a_reader_whose_tool_shows_no_files(store):
    old, new, file = store.agent(), store.agent(), supply(store, THE_OWNER, b"x")
    older = "UPDATE launch SET record = json_remove(record, '$.restart') WHERE name = ?"
    store.tx.connection.execute(older, (old.name,))
    sent = store.send(THE_OWNER, note("x", old.name, new.name, attachments=[file]))
    told = [f"/received/{sent.id}/" in (each.warning or "") for each in sent.deliveries]
    assert told == [True, False]
    assert "older" not in (store.send(THE_OWNER, note("x", old.name)).deliveries[0].warning or "")


def test_a_survey_does_no_more_work_as_files_and_unread_mail_grow(store):
    ada, tx = store.agent(), store.tx
    file = supply(store, ada, b"x" * 900)
    store.send(ada, Draft("question", {"text": "Which?"}, ["operator"], attachments=[file]))

    def steps_after(sends):
        for _ in range(sends):
            store.send(ada, note("x", "operator", attachments=[file]))
        steps = []
        tx.connection.set_progress_handler(lambda: steps.append(1), 1)
        causes = " ".join(each.cause for each in concerns.every(tx, Limits(total_file_bytes=1000)))
        tx.connection.set_progress_handler(None, 1)
        assert "holds 900 " in causes and "Which?" in causes
        return len(steps)

    assert steps_after(1) == steps_after(50)
    assert drifted_counters(tx.connection) == []
    for oldest in (1, 52):  # as archival does it, a part at a time
        tx.connection.execute("DELETE FROM attachment WHERE message <= ?", [oldest])
        assert drifted_counters(tx.connection) == []
