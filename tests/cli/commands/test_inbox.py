"""An operator's inbox: who has one, from where it is read, and when mail counts as read."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

from support.hub import BIN, note, refused
from support.party import Party


def test_a_token_with_no_name_reads_the_owners_mail_on_another_device(shared):
    party = Party(shared)
    token = shared.runbus("token", "create", "--scope", "admin", "--json").ok["token"]
    laptop, member = {"RUNBUS_URL": shared.url, "RUNBUS_TOKEN": token}, party.join()
    asked = member.send(note("May I?", "operator")).id
    unread = shared.runbus("inbox", "--run", party.run, "--json", env=laptop).ok
    assert [it["id"] for it in unread] == [asked]
    assert shared.runbus("reply", asked, "Yes.", "--json", env=laptop).ok["id"] == "operator-1"
    assert shared.client.inbox(party.run) == []


def test_an_observer_is_no_recipient_and_keeps_the_mail_that_it_has(hub):
    party, watcher = Party(hub), hub.operator("prometheus")
    member = party.join()
    assert "prometheus" not in refused(member.send, note("t", "nobody")).message
    assert refused(member.send, note("t", "prometheus")).code == "unknown-recipient"

    hub.token("prometheus", "send")
    kept = member.send(note("kept", "prometheus")).id
    hub.client.revoke_token(hub.client.tokens()[-1].id)
    assert refused(member.send, note("t", "prometheus")).code == "unknown-recipient"
    (warning,) = hub.client.status().warnings
    assert warning.startswith(f"prometheus has 1 unread message in {party.run}")
    assert watcher.read(kept).body == {"text": "kept"} and hub.client.status().warnings == []


def test_read_all_shows_and_marks_every_page_of_one_run(shared):
    party, other = Party(shared), Party(shared)
    member = party.join("scout")
    sent = [member.send(note(f"n{number}", "operator", "scout")).id for number in range(201)]
    other.join().send(note("elsewhere", "operator"))
    read = shared.runbus("read", "--all", "--run", party.run, "--json").ok
    assert [(it["id"], it["body"]["text"]) for it in read] == [(id, f"n{n}") for n, id in enumerate(sent)]
    assert (shared.client.inbox(party.run), member.unread()) == ([], 201)
    assert "elsewhere" in shared.runbus("read", "--all").out and shared.client.unread() == 0


def test_marking_in_bulk_spares_mail_that_came_after_the_listing(shared):
    party = Party(shared)
    member = party.join()
    member.send(note("seen", "operator"))
    (seen,) = shared.client.inbox(party.run)
    late = member.send(note("late", "operator")).id
    assert shared.client.mark_read(seen.position, party.run) == 1
    assert [it.id for it in shared.client.inbox(party.run)] == [late]


def test_mail_that_could_not_be_printed_stays_unread(shared):
    party = Party(shared)
    sent = party.join().send(note("t", "operator")).id
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed, open("/dev/full", "w") as full:
        for output, which in ((closed, sent), (full, sent), (full, "--all")):
            command = [BIN / "runbus", "read", which, "--run", party.run]
            done = subprocess.run(command, env=shared.env, stdout=output, stderr=subprocess.DEVNULL)
            assert done.returncode == (141 if output is closed else 1)
            assert [it.id for it in shared.client.inbox(party.run)] == [sent]
    done = subprocess.run(["sh", "-c", f"{BIN}/runbus read {sent} --run {party.run} >&-"], env=shared.env)
    assert done.returncode == 1 and [it.id for it in shared.client.inbox(party.run)] == [sent]


def test_several_senders_and_recipients_can_be_repeated_or_listed(shared):
    party = Party(shared)
    a, b, c = (party.join(label) for label in "abc")
    _, first, second = (each.send(note("t", "operator")).id for each in (c, a, b))
    where = ["--run", party.run, "--json"]
    assert shared.runbus("wait", "--from", "a", "--from", "b", *where).ok["id"] == first
    assert shared.runbus("wait", "--from", "b,a", *where).ok["id"] == first
    assert [it["id"] for it in shared.runbus("inbox", "--from", "b", "--from", "a", *where).ok] == [
        first,
        second,
    ]
    sent = shared.runbus("send", "--to", "a, b", "--cc", "c,operator", "t", *where).ok
    assert [it["to"] for it in sent["deliveries"]] == [a.name, b.name, c.name, "operator"]
    for path in (f"/v1/inbox?run={party.run}&", f"/v1/runs/{party.run}/wait?"):
        assert first in str(shared.client.http.call("GET", path + "sender=b&sender=a&sender=b"))


def test_an_option_that_takes_one_value_refuses_a_second(shared, room):
    for command in (
        ["send", "--run", room, "--to", "operator", "--subject", "a", "--subject=b", "t"],
        ["wait", "--run", room, "--timeout", "0", "--type", "note", "--type", "answer"],
        ["invite", "--run", room, "--run", "general"],
    ):
        done = shared.runbus(*command)
        assert done.status == 2 and "more than once" in done.err
    assert shared.runbus("log", "--run", room, "--run", room, "--json").ok == []


def test_a_label_that_changed_hands_means_its_present_holder_as_a_sender(shared):
    party = Party(shared)
    former = party.join("a")
    former.send(note("old", "operator"))
    former.leave()
    sent = party.join("a").send(note("new", "operator")).id
    assert shared.client.wait(party.run, sender="a", timeout=0).message.id == sent
    assert [it.id for it in shared.client.inbox(party.run, sender="a")] == [sent]


def test_a_wait_on_several_senders_goes_on_until_the_last_is_gone(shared):
    party = Party(shared)
    reader, gone, slow = party.join("reader"), party.join("gone"), party.join("slow")
    gone.leave()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(reader.inbox, sender=["gone", "slow"], wait=50)
        assert not wait([waiting], timeout=0.5).done
        sent = slow.send(note("t", "reader")).id
        assert [it.id for it in waiting.result()] == [sent]
