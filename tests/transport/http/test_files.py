"""Attachments through the API and the Python client."""

import os
import socket
from dataclasses import replace
from hashlib import sha256
from urllib.parse import urlsplit

import pytest

from runbus.client import files
from runbus.client.local_files import attachment_of
from runbus.rules.batch import Keyed
from runbus.rules.work.attachments import Attachment
from runbus.store.mail import blobs
from support.hub import note, refused
from support.party import Party
from support.waiting import until

MIB = 2**20


@pytest.fixture
def party(api):
    return Party(api.hub)


@pytest.fixture
def new_file(tmp_path):
    """Writes a file of random bytes, and returns its attachment and its content."""

    def write(size=1000, name="a.bin"):
        (tmp_path / name).write_bytes(content := os.urandom(size))
        return attachment_of(str(tmp_path / name)), content

    return write


def put(hub, member, file, body=b"", offset=0):
    path = f"/v1/uploads/{file.sha256}?size={file.size}&offset={offset}"
    status, document = hub.http("PUT", path, body, token=member.token)
    return document if status == 200 else document["error"]["code"]


def get(hub, member, path, **headers):
    with hub.response("GET", f"/v1/messages/{path}", headers=headers, token=member.token) as response:
        return response.status, response.read(), response.headers


def test_files_arrive_whole_and_are_stored_once(api, party, new_file, tmp_path):
    ada, bob = party.join(), party.join()
    (big, content), (empty, _) = new_file(3 * MIB), new_file(0, "empty")
    up, down = [], []
    draft = note("see", bob.name, attachments=[big, empty, replace(big, name="../A.bin")])
    sent = ada.send(draft, progress=lambda *it: up.append(it))
    message = bob.read(sent.id)
    assert message.attachments == [replace(each, path=None) for each in draft.attachments]
    saved = bob.download(message, str(tmp_path / "out"), progress=lambda *it: down.append(it))
    assert [(tmp_path / each.path).read_bytes() for each in saved] == [content, b"", content]
    assert sorted(str(each) for each in (tmp_path / "out").iterdir()) == sorted(each.path for each in saved)
    assert {os.stat(each.path).st_mode & 0o777 for each in saved} == {0o600}
    assert (
        len(up) > 2 and up == sorted(up) and up[-1] == (3 * MIB, 3 * MIB) and down[-1] == (6 * MIB, 6 * MIB)
    )

    used, stranger = api.operator.status().capacity[-1], party.join()
    stranger.send(note("the same", bob.name, attachments=[big]))
    assert api.operator.status().capacity[-1] == used and used.used >= 3 * MIB
    assert not list((api.hub.state / "incoming").glob(f"{big.sha256}*"))


def test_a_hash_gives_nothing_to_one_who_may_not_see_the_message(api, party, new_file):
    ada, bob, eve, elsewhere = party.join(), party.join(), party.join(), Party(api.hub).join()
    (file, content), (unsent, _) = new_file(), new_file(name="b")
    sent = ada.send(note("secret", bob.name, attachments=[file]))
    withdrawn = ada.send(note("oops", eve.name, attachments=[file]))
    ada.cancel(withdrawn.deliveries[0].id)
    named, unknown = (replace(each, name="x", path=None) for each in (file, unsent))
    for outsider in (eve, elsewhere):
        first, second = (
            refused(outsider.send, note("x", "operator", attachments=[it])) for it in (named, unknown)
        )
        assert (first.code, first.message) == ("missing-attachment", second.message)
        assert (
            put(api.hub, outsider, named) == put(api.hub, outsider, unknown) == {"held": 0, "complete": False}
        )
        assert put(api.hub, outsider, named, bytes(named.size)) == "hash-mismatch"
        assert refused(outsider.send, note("x", "operator", attachments=[named])).code == "missing-attachment"
        hidden, missing = (get(api.hub, outsider, f"{it}/attachments/0") for it in (sent.id, f"{ada.name}-9"))
        assert hidden[:2] == (404, missing[1].replace(b"-9", b"-1"))
    assert get(api.hub, eve, f"{withdrawn.id}/attachments/0")[0] == 404

    assert (
        refused(bob.send, note("x", eve.name, attachments=[replace(named, size=5)])).code
        == "missing-attachment"
    )
    forwarded = bob.send(note("a recipient may pass it on", eve.name, attachments=[named]))
    assert get(api.hub, eve, f"{forwarded.id}/attachments/0")[:2] == (200, content)


def test_the_key_and_the_confirmation_cover_the_files(api, party, new_file):
    bob, (file, _), (other, _) = party.wakeable(), new_file(), new_file(name="b")
    draft = note("see", bob.name, attachments=[file])
    preview = api.operator.preview(draft, party.run)
    assert preview.attachments == [replace(file, path=None)]
    changes = [replace(draft, attachments=each) for each in ([], [other], [replace(file, name="z")])]
    assert {refused(api.operator.confirm, each, preview).code for each in changes} == {"unconfirmed"}
    sent = api.operator.confirm(draft, preview)
    assert {refused(api.operator.confirm, each, preview).code for each in changes} == {"key-reused"}

    (api.hub.state / "files" / file.sha256).unlink()
    os.unlink(file.path)
    assert api.operator.confirm(draft, preview) == sent
    assert get(api.hub, bob, f"{sent.id}/attachments/0")[0] == 409
    assert (
        refused(bob.send, note("x", "operator", attachments=[replace(file, path=None)])).code
        == "missing-attachment"
    )


def test_a_batch_goes_on_past_a_message_without_its_bytes(api, party, new_file):
    (file, _), (unsent, _) = new_file(), new_file(name="b")
    files.upload(api.operator.http, file)
    drafts = [note("x", "operator", attachments=each) for each in ([], [file], [unsent], [file], [])]
    outcomes = api.operator.send_batch(
        party.run, [Keyed(f"{party.run}{n}", it) for n, it in enumerate(drafts)]
    )
    assert [bool(each.sent) for each in outcomes] == [True, True, False, True, True]
    assert [(it.seq, len(it.attachments)) for it in api.operator.log(party.run)] == [
        (1, 0),
        (2, 1),
        (3, 1),
        (4, 0),
    ]


def test_malformed_attachments_are_refused_and_no_bytes_go_with_a_refused_message(api, party, new_file):
    ada, (file, _) = party.join(), new_file()
    bad = [[file] * 17, [replace(file, sha256="../x")], [replace(file, size=-1)], [replace(file, name="")]]
    for each in [*bad, [replace(file, name="x" * 256)], [file, replace(file, size=1)]]:
        draft = note("x", "operator", attachments=each)
        assert refused(ada.channel.call, "POST", "/v1/runs/-/messages", draft).code == "invalid"
    assert put(api.hub, ada, replace(file, sha256="A" * 64)) == "invalid"
    assert refused(ada.send, note("x", "nobody", attachments=[file])).code == "unknown-recipient"
    assert put(api.hub, ada, file)["held"] == 0
    assert put(api.hub, ada, file, bytes(file.size + 1)) == "too-large"


def test_a_download_takes_a_range_and_is_never_a_page(api, party, new_file):
    ada, (file, content) = party.join(), new_file(name='pa"ge\n.html')
    path = f"{ada.send(note('x', 'operator', attachments=[file])).id}/attachments/"
    status, body, headers = get(api.hub, ada, path + "0")
    assert (status, body, headers["Content-Length"]) == (200, content, "1000")
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''pa_ge_.html"
    assert "sandbox" in headers["Content-Security-Policy"]
    for asked, start, end in [("10-19", 10, 20), ("990-", 990, 1000), ("-5", 995, 1000), ("7-5000", 7, 1000)]:
        status, body, headers = get(api.hub, ada, path + "0", Range=f"bytes={asked}")
        assert (status, body) == (206, content[start:end])
        assert headers["Content-Range"] == f"bytes {start}-{end - 1}/1000"
    for ignored in ("bytes=5-2", "bytes=1-2,4-5", "lines=1-", "bytes=-"):
        assert get(api.hub, ada, path + "0", Range=ignored)[:2] == (200, content)
    assert get(api.hub, ada, path + "0", Range="bytes=1000-")[0] == 416
    assert get(api.hub, ada, path + "1")[0] == 404

    paths = api.hub.http("GET", "/schema/openapi.json")[1]["paths"]
    assert "application/octet-stream" in paths["/v1/uploads/{sha256}"]["put"]["requestBody"]["content"]
    answers = paths["/v1/messages/{message}/attachments/{number}"]["get"]["responses"]
    assert "application/octet-stream" in answers["200"]["content"]


def test_an_upload_that_breaks_off_goes_on_from_there(api, party, new_file):
    ada, (file, content) = party.join(), new_file(2 * MIB)
    partial = blobs.incoming(api.hub.state, ada.name, file.sha256).with_suffix(".part")
    with socket.create_connection(("127.0.0.1", urlsplit(api.hub.url).port)) as link:
        head = f"PUT /v1/uploads/{file.sha256}?size={file.size} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: Bearer {ada.token}\r\nContent-Length: {file.size}\r\n\r\n"
        link.sendall(head.encode() + content[:MIB])
        until(lambda: partial.exists() and partial.stat().st_size == MIB)
        assert put(api.hub, ada, file) == "busy"
    until(lambda: put(api.hub, ada, file) != "busy")
    assert put(api.hub, ada, file, bytes(MIB), offset=5) == {"held": MIB, "complete": False}
    seen = []
    ada.send(note("x", "operator", attachments=[file]), progress=lambda done, _: seen.append(done))
    assert seen[0] > MIB and (api.hub.state / "files" / file.sha256).read_bytes() == content


def test_a_download_that_breaks_off_shows_no_file_and_goes_on_from_there(party, new_file, tmp_path):
    ada, (file, content), out = party.join(), new_file(8 * MIB), tmp_path / "out"
    message = ada.peek(ada.send(note("x", "operator", attachments=[file])).id)

    def interrupt(done, _):
        if done > MIB:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="a repeat goes on"):
        ada.download(message, str(out), progress=interrupt)
    assert not (out / "a.bin").exists()
    seen = []
    ada.download(message, str(out), progress=lambda done, _: seen.append(done))
    assert seen[0] > MIB and os.listdir(out) == ["a.bin"] and (out / "a.bin").read_bytes() == content

    (out / "a.bin").unlink()
    (out / f".runbus-{file.sha256}.part").write_bytes(b"damaged")
    ada.download(message, str(out))
    assert (out / "a.bin").read_bytes() == content


def test_a_download_says_at_once_that_the_controller_is_gone(hub, new_file, tmp_path, monkeypatch):
    ada, (file, _), told = Party(hub).join(), new_file(), []
    message = ada.peek(ada.send(note("x", "operator", attachments=[file])).id)
    hub.kill()

    def notify(text):
        told.append(text)
        monkeypatch.setattr("runbus.client.files._PATIENCE_SECONDS", 0)

    assert "a repeat goes on" in refused(ada.download, message, str(tmp_path / "out"), notify=notify).message
    assert len(told) == 1 and "Trying again for 30 s" in told[0]


def test_a_file_that_changes_never_arrives_torn(api, party, new_file, tmp_path):
    ada, (file, content), path = party.join(), new_file(MIB), tmp_path / "a.bin"
    draft = note("x", "operator", attachments=[file])
    for edited in (content[:-1] + bytes([content[-1] ^ 1]), bytes(MIB // 2)):
        path.write_bytes(edited)
        assert refused(ada.send, draft).code == "file-changed"
    assert api.operator.log(party.run) == []
    path.write_bytes(content + b"a log grows")
    assert get(api.hub, ada, f"{ada.send(draft).id}/attachments/0")[1] == content


def test_limits_abandoned_uploads_and_a_crash_in_the_middle(hub, new_file, tmp_path):
    hub.restart(f"[limits]\nfile_bytes = {40 * MIB}\ntotal_file_bytes = {45 * MIB}")
    party = Party(hub)
    ada, eve = party.join(), party.join()
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(2**40)  # hashing this would outlast the test
    assert "file_bytes" in refused(ada.attach, str(tmp_path / "huge")).message
    over = Attachment("x", 40 * MIB + 1, sha256().hexdigest())
    assert (
        put(hub, ada, over) == refused(ada.send, note("x", eve.name, attachments=[over])).code == "too-large"
    )

    (file, content), (unused, few) = new_file(40 * MIB), new_file(name="b")
    idle = replace(over, size=30 * MIB)
    assert put(hub, eve, idle, b"some")["held"] == 4 and put(hub, eve, unused, few)["complete"]
    draft, seen = note("x", eve.name, attachments=[file]), []
    assert refused(ada.send, draft, progress=lambda *it: seen.append(it)).code == "capacity" and not seen
    hub.kill()
    with hub.database() as db:
        db.executescript("UPDATE upload SET touched = strftime('%Y-%m-%dT%H:%M:%f+00:00', 'now', '-1 hour')")
    hub.start()

    def crash_once(done, _):
        seen.append(done)
        if done == 36 * MIB and seen.count(done) == 1:
            hub.restart()

    sent = ada.send(draft, progress=crash_once)
    assert seen.count(MIB) == 1 and len(hub.client.log(party.run)) == 1
    assert get(hub, eve, f"{sent.id}/attachments/0")[1] == content
    left = [each.name for folder in ("files", "incoming", "trash") for each in hub.state.glob(f"{folder}/*")]
    assert left == [file.sha256]
    assert any("total_file_bytes" in each for each in hub.client.status().warnings)


def test_an_upload_that_is_freed_on_its_way_begins_again(api, party, new_file):
    ada, bob = party.join(), party.join()
    (file, content), freed = new_file(3 * MIB), []

    def free_once(_done, _size):
        if not freed:
            freed.append(until(lambda: [*(api.hub.state / "incoming").glob(f"{file.sha256}*")])[0])
            until(lambda: freed[0].stat().st_size)
            freed[0].unlink()

    sent = ada.send(note("see", bob.name, attachments=[file]), progress=free_once)
    assert freed and get(api.hub, bob, f"{sent.id}/attachments/0")[1] == content
