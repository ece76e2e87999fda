"""A hub that has lost its disk is restored from a snapshot, and adopts nodes that have gone on."""

import json
import shutil
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import pytest

from runbus.client import landings, teams
from runbus.rules.batch import Keyed
from runbus.rules.draft import Draft
from runbus.rules.engines import options_of
from runbus.rules.joining import NewInvite
from runbus.rules.link.checkouts import run_ref
from runbus.rules.operations.tasks import TASK_ADD
from runbus.rules.refusal import Refusal
from runbus.rules.requests import AdoptNode, NewLaunch
from runbus.rules.roster import OWN_RUN
from runbus.rules.work.team import AgentEntry, Team, TeamUp
from support.far_node import far_node
from support.hub import _REPORT_AND_SLEEP, Hub, Puppet, note, refused
from support.joined import invited
from support.landers import Gate, Lander, ended
from support.processes import variables
from support.programs import need
from support.repos import Clone
from support.sshd import Sshd
from support.waiting import until

SURE = AdoptNode(confirm=True)
_FAIL_AT_THE_END = """CREATE TRIGGER fault BEFORE INSERT ON audit WHEN new.action = 'node.adopt'
    BEGIN SELECT raise(ABORT, 'fault'); END"""


@pytest.fixture
def faulty(tmp_path):
    """A hub whose log may show a traceback."""
    with Hub(tmp_path / "faulty") as hub:
        yield hub


def destroy(hub, *, but=()):
    hub.kill()
    for each in hub.state.iterdir():
        if each.name not in but:
            shutil.rmtree(each) if each.is_dir() else each.unlink()


def restore(hub, snapshot):
    assert hub.runbus("restore", "--input", str(snapshot), "--json").ok
    hub.start("--port", "0")


def snapshot(hub, name):
    return hub.client.snapshot(str(hub.folder / name)).path


def head_of(hub, run):
    return next(it for it in hub.client.runs() if it.id == run).repository.head


def held(puppet):
    """Return the text of each message in a spool, by its id."""
    found = []
    for folder in ("inbox", "receipts", "kept"):
        for file in (puppet.spool / folder).iterdir():
            with suppress(FileNotFoundError):  # it has moved on to a later folder
                found += [json.loads(data)] if (data := file.read_bytes()) else []
    return {each["id"]: each["body"]["text"] for each in found}


def logged(hub, run):
    with hub.database() as db:
        query = "SELECT sender || '-' || seq, json_extract(body, '$.text') FROM message WHERE run = ?"
        return dict(map(tuple, db.execute(query, [run])))


@contextmanager
def chatter(hub, run, one, other):
    """Send mail among two agents and the operator. Yields what the hub has acknowledged, by id."""
    acknowledged, stop, client = {}, threading.Event(), hub.new_client()

    def talk():
        for number in range(400):  # fewer than a mailbox holds, and for over a minute
            for sender, reader in ((one, other), (other, one)):
                sender.drop(
                    f"load-{number:06}.json",
                    {"key": f"load-{number}", "to": [reader.name], "type": "note"}
                    | {"body": {"text": f"{sender.name} {number}"}},
                )
            with suppress(Refusal, OSError):  # the hub dies meanwhile
                acknowledged[client.send(note(f"load {number}", one.name), run).id] = f"load {number}"
            if stop.wait(0.05 + number / 1000):
                return

    (thread := threading.Thread(target=talk)).start()
    try:
        yield acknowledged
    finally:
        stop.set()
        thread.join()


def test_each_snapshot_of_a_busy_hub_takes_its_nodes_back(hub, far, clone, tmp_path):
    gate, report = Gate(tmp_path), tmp_path / "report.bin"
    report.write_bytes(content := bytes(range(256)) * 2000)
    with far_node(hub, "other", tmp_path / "other"):
        run = hub.client.create_run("work", repo=clone.path, check=gate.command).id
        ada, bob = Lander(hub, run, "ada", "far"), Lander(hub, run, "bob", "other")
        a, b, snapshots = ada.puppet, bob.puppet, []
        with chatter(hub, run, a, b) as acknowledged:
            until(lambda: acknowledged)
            snapshots.append((dict(acknowledged), snapshot(hub, "first")))
            landing = ada.ask({"hold": "", "ada.txt": "landed since"})
            gate.reached()
            snapshots.append((dict(acknowledged), snapshot(hub, "second")))
            gate.open()
            assert ended(hub.client, landing).state == "landed"
            landings.mark_seen(ada.client, landing)  # or both hubs might send the same notice of it
            head = head_of(hub, run)
            until(lambda: bob.repo.git("rev-parse", "runbus/main") == head)
            commit = ada.repo.commit({"draft.txt": "mailed"})
            assert ada("send", "--to", "bob", "--attach", str(report), "--commit", "HEAD", "the report").ok
            until(lambda: "the report" in held(b).values())
            mailed = next(id for id, text in held(b).items() if text == "the report")
            b.mail.read(mailed)
            late = hub.puppet(run, "other", "late")
            a.mail.send(note("for the operator", "operator"))
            lost_task = ada.client.call(TASK_ADD, run=OWN_RUN, title="Known to the former hub alone").id
            hub.kill()
        former = Hub(tmp_path / "former")
        shutil.copytree(
            hub.state, former.state, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock", "local")
        )
        meanings, tasks_seen = {**held(a), **held(b)}, {lost_task}

        for (before, path), order in zip(snapshots, (("far", "other"), ("other", "far")), strict=True):
            destroy(hub)
            restore(hub, path)
            assert before.items() <= logged(hub, run).items()
            assert refused(hub.client.login, "far").code == "diverged"
            for node in order:
                # The hub takes new mail and tasks before each adoption.
                fresh = hub.client.send(note(f"new on {path} {node}", a.name, b.name), run)
                assert fresh.id not in meanings
                meanings[fresh.id] = f"new on {path} {node}"
                task = hub.client.call(TASK_ADD, run=run, title="New").id
                assert task not in tasks_seen
                tasks_seen.add(task)
                assert hub.client.adopt(node, SURE).step == "adopted"
            hub.client.adopt("local", SURE)

            until(lambda: not (a.files("outbox") or b.files("outbox")))
            until(lambda: not {"host-stored", "host-uncertain"} & {
                state for (_, to), state in hub.states(run).items() if to != "operator"
            })  # fmt: skip
            spools, on_hub = (held(a), held(b)), logged(hub, run)  # in this order, since a notice may come
            for spool in spools:
                texts = [text for text in spool.values() if not text.startswith("The hub was")]
                assert len(texts) == len(set(texts))
                assert spool.items() <= on_hub.items()
            assert all(meanings.setdefault(id, text) == text for id, text in on_hub.items())
            assert "for the operator" in on_hub.values()
            assert hub.states(run)[mailed, b.name] == "tool-read"
            recovered = hub.client.peek(mailed, run)
            assert recovered.commit == commit
            assert (hub.state / "files" / recovered.attachments[0].sha256).read_bytes() == content
            assert head_of(hub, run) == head
            hub.becomes(late.name, "ready")
            assert hub.client.agent("late", run).name == late.name
            assert hub.client.adopt("far", SURE).step == "unneeded"

        with (former.state / "config.toml").open("a") as config:
            config.write(f'\n[snapshots]\nfolder = "{tmp_path / "scheduled"}"\n')
        with former:
            until(lambda: "snapshots are paused" in " ".join(former.runbus("status").out.split()))
            assert not list(tmp_path.glob("scheduled/*"))
            former.node_becomes("far", "diverged")
            former.client.send(note("from the former hub", a.name), run)
            assert former.client.stop_agent(a.name).state == "stopping"
            assert refused(former.client.adopt, "far", SURE).code == "superseded"
            assert refused(former.client.login, "far").code == "diverged"
            assert "Another hub has adopted it" in former.node("far").detail
            assert "node adopt far" not in former.runbus("status").out
        assert "from the former hub" not in held(a).values()
        assert all(each.processes() for each in (a, b, late))
        assert ended(hub.client, bob.ask({"bob.txt": "after it all"})).state == "landed"
        hub.client.finish(run)
        assert hub.client.archive(run, str(tmp_path / "archive")).step == "done"


def test_a_send_whose_verdict_was_lost_reaches_its_reader_once(hub, far, run, tmp_path):
    sender, reader, path = hub.puppet(run), hub.puppet(run, "far"), snapshot(hub, "before")
    sent = sender.mail.send(note("once", reader.name)).sent
    hub.reaches(run, sent, "node-stored")
    far.unplug()
    (file := tmp_path / "file").write_text("never delivered")
    assert sender("send", "--to", f"{reader.name},operator", "--attach", str(file), "with a file").ok
    until(lambda: not sender.files("outbox"))
    hub.kill()
    record = min((sender.spool / "sent").glob("*.json"))
    record.with_suffix(".result").unlink()
    record.rename(sender.spool / "outbox" / record.name)
    far.relay.refusing = False

    # The sender's node first, so that the item is admitted again. Then the reader's, with both on record.
    for order in (("local", "far"), ("far", "local")):
        destroy(hub, but=["local"])
        restore(hub, path)
        plan = hub.client.adopt("local", AdoptNode())
        assert f"The files of {sender.name}-2" in str(plan.missing) and "file" not in str(plan.recovered)
        done = hub.client.adopt(order[0], SURE)
        missing = done.missing
        assert "file" not in str(done.recovered)
        until(lambda: not sender.files("outbox"))
        missing += hub.client.adopt(order[1], SURE).missing
        hub.reaches(run, hub.client.send(note("last", reader.name), run), "node-stored")
        assert [text for text in held(reader).values() if text in ("once", "with a file")] == ["once"]
        assert f"{sender.name}-2 is recovered without its files." in missing
        assert hub.states(run)[f"{sender.name}-2", reader.name] == "failed"
        (told,) = (it for it in hub.client.log(run) if it.subject == "A message is incomplete")
        assert (told.to, told.reply_to) == (["operator"], f"{sender.name}-2")


def test_a_hub_moves_while_the_former_runs_and_leaves_its_own_machines_agents(hub, far, run, tmp_path):
    remote, local, parked = hub.puppet(run, "far"), hub.puppet(run), hub.puppet(run)
    hub.reaches(run, unread := hub.client.send(note("unread", parked.name), run), "node-stored")
    hub.client.park_agent(parked.name)
    path = snapshot(hub, "move")
    moved = Hub(tmp_path / "moved")
    assert moved.runbus("restore", "--input", str(path), "--json").ok
    with moved:
        plan = moved.runbus("node", "adopt", "far")
        assert plan.status and "Another controller is connected" in plan.err
        hub.reaches(run, hub.client.send(note("after the plan", remote.name), run), "node-stored")

        assert "1 message" in moved.runbus("node", "adopt", "far", "--confirm").out
        hub.node_becomes("far", "diverged")
        moved.reaches(run, moved.client.send(note("moved", remote.name), run), "node-stored")
        missing = str(moved.client.adopt("local", SURE).missing)
        assert f"agent stop {local.name}" in missing and f"agent stop {parked.name}" not in missing
        assert local.processes()

        assert [it[:9] for it in moved.client.adopt("local", SURE).missing] == ["Found on "] * 2
        moved.client.stop_agent(local.name)
        moved.client.resume_agent(parked.name)
        moved.becomes(parked.name, "ready")
        until(lambda: list(moved.state.glob(f"local/*/local/*/{parked.name}/inbox/{unread.id}.json")))
        assert moved.client.adopt("local", SURE).missing == []


def test_the_node_local_is_adopted_with_what_was_launched_resumed_and_stopped_since(faulty):
    hub, run = faulty, faulty.client.create_run("work").id
    resumed, stopped, reader = hub.puppet(run), hub.puppet(run, label="scout"), hub.puppet(run)
    path = snapshot(hub, "before")
    hub.client.restart_agent(resumed.name)
    hub.client.stop_agent(stopped.name)
    hub.becomes(stopped.name, "stopped")
    hub.becomes(resumed.name, "ready")
    heir, apart = hub.puppet(run, label="scout"), hub.puppet(hub.client.create_run("since").id)
    sent = hub.client.send(note("submitted", reader.name), run)
    hub.reaches(run, sent, "node-stored")
    destroy(hub, but=["local"])
    (reader.spool / "inbox" / f"{sent.id}.json").rename(reader.spool / "kept" / f"{sent.id}.uncertain")
    (reader.spool / "kept" / f"{sent.id}.session-included").touch()
    (reader.spool / "inbox" / "operator-99.json").write_text("damaged")
    attempts = sorted(hub.state.glob("local/*/local/launches/*/attempts/*.json"))
    restore(hub, path)

    # The last commit fails, after the node has changed hands and its mail is stored.
    with hub.database() as db:
        db.execute(_FAIL_AT_THE_END)
    assert refused(hub.client.adopt, "local", SURE)
    hub.kill()
    with hub.database() as db:
        db.execute("DROP TRIGGER fault")
    assert refused(hub.start().client.login, "local").code == "diverged"
    done = hub.client.adopt("local", SURE)
    assert any("operator-99" in each for each in done.missing)
    assert any("The run since was made since" in each for each in done.missing)
    hub.becomes(stopped.name, "stopped")
    for each in (resumed, heir, apart):
        hub.becomes(each.name, "ready")
    assert hub.client.agent("scout", run).name == heir.name
    assert sorted(hub.state.glob("local/*/local/launches/*/attempts/*.json")) == attempts
    assert hub.states(run)[sent.id, reader.name] == "session-included"
    assert [it.id for it in hub.client.receipts(run) if it.message == sent.id] == [sent.deliveries[0].id]
    assert hub.puppet(run).name.count("_") == 2
    hub.restart().node_becomes("local", "connected")


def test_a_hub_catches_up_with_a_new_node_an_archived_run_and_a_branch_that_forks(hub, clone, tmp_path):
    run, over = hub.client.create_run("work", repo=clone.path).id, hub.client.create_run("over").id
    ada, gone, joined = Lander(hub, run, "ada"), hub.puppet(over), invited(hub, run, tmp_path)
    hub.reaches(over, hub.client.send(note("unread", gone.name), over), "node-stored")
    parked, path = hub.puppet(run, restart="on-failure"), snapshot(hub, "before")
    with Sshd(tmp_path / "sshd") as sshd:
        add_node = partial(hub.add_node, "new", sshd, python=str(need("python3.9")))
        add_node()
        bob = Lander(hub, run, "bob", "new")
        assert ended(hub.client, bob.ask({"bob.txt": "landed since"})).state == "landed"
        lost_head = head_of(hub, run)
        until(lambda: bob.repo.git("rev-parse", "runbus/main") == lost_head)
        asked = joined("send", "--to", "operator", "--type", "question", "Held by no node?").ok["id"]
        answer = hub.client.send(Draft("answer", {"re": asked, "text": "Yes."}, [bob.name]), run)
        from_joined = joined("send", "--to", "bob", "from a joined agent").ok["id"]
        long = [Keyed(f"key-{n}", note(f"{n} " + "x" * 8100, bob.name)) for n in range(64)]  # two pages
        hub.reaches(run, hub.client.send_batch(run, long)[-1].sent, "node-stored")
        hub.client.park_agent(parked.name)
        hub.reaches(over, hub.client.send(note("later", gone.name), over), "node-stored")
        hub.client.finish(over, archive=str(tmp_path / "over"))
        destroy(hub, but=["local"])
        (store,) = hub.state.glob("local/*/local/code/*/.git")
        Clone(store).git(
            "update-ref", run_ref(run), clone.head
        )  # as if the landing had not reached this node
        restore(hub, path)

        done = hub.client.adopt("local", SURE)
        assert any(gone.name in each and "archived since" in each for each in done.missing)
        assert hub.client.agent(gone.name).state == "lost"
        until(lambda: hub.client.agent(parked.name).parked)
        assert ended(hub.client, ada.ask({"ada.txt": "the other side"})).state == "landed"
        assert "It is added, and waits to be adopted" in refused(add_node).message
        done = hub.client.adopt("new", SURE)
        assert any(lost_head in each and "not on its branch" in each for each in done.missing)
        assert held(bob.puppet).items() <= logged(hub, run).items()
        assert {answer.id, from_joined} <= logged(hub, run).keys() and asked not in logged(hub, run)
        assert ended(hub.client, bob.ask({"more.txt": "both sides"})).state == "landed"

        code = hub.client.invite(NewInvite(agent=joined.name)).invite
        joined.identity_files()[0].unlink()  # it names the former hub's port
        assert joined("join", "--hub", hub.url, "--invite", code).ok["name"] == joined.name
        assert joined("send", "--to", "ada", "again").ok["id"] not in (asked, from_joined)
        assert not parked.processes()
        hub.client.finish(run, archive=str(archive := tmp_path / "work"))
        assert hub.client.finish(over, archive=str(tmp_path / "again")).state == "archived"
        assert gone.name in str(hub.client.pull_archives("local", str(tmp_path / "spools")).files)

    # Its numbers leap and go back, and an answer lacks its question. Only the manifest makes that right.
    desk, whole = Hub(tmp_path / "desk"), (archive / "messages.jsonl").read_bytes()

    def load(file, content):
        file.write_bytes(content)
        return desk.runbus("bus-import", "--input", file, "--json")

    assert "manifest" in load(tmp_path / "alone.jsonl", whole).out
    assert load(archive / "messages.jsonl", b"".join(whole.splitlines(True)[:-1])).code == "damaged"
    imported = load(archive / "messages.jsonl", whole).ok["id"]
    assert desk.runbus("bus-export", "--run", imported, "--output", tmp_path / "out", "--json").ok
    assert (tmp_path / "out/messages.jsonl").read_bytes() == whole


def test_a_team_goes_on_with_a_run_an_entry_and_a_node_that_are_newer_than_the_snapshot(hub, clone, tmp_path):
    def entry(label, node):
        return AgentEntry(["sh", "-c", _REPORT_AND_SLEEP, str(tmp_path / label)], headless=True, node=node)

    def up(**agents):
        return {it.label: it.name for it in teams.up(hub.client, TeamUp(Team("team", agents=agents))).agents}

    def steps(**agents):
        plan = teams.plan(hub.client, TeamUp(Team("team", agents=agents)))
        return {it.label: (it.action, it.changed, it.removed) for it in plan.steps}

    lead, newb = entry("lead", "local"), entry("newb", "new")
    up(lead=lead)
    path = snapshot(hub, "before")
    with Sshd(tmp_path / "sshd") as sshd:
        hub.add_node("new", sshd)
        names = up(lead=lead, newb=newb)
        sender, reader = (Puppet(names[it], variables(tmp_path / it)) for it in ("lead", "newb"))
        two = hub.client.create_run("two", repo=clone.path, check="true").id
        ada = Lander(hub, two, "ada")
        assert ended(hub.client, ada.ask({"first.txt": "landed"})).state == "landed"
        head = head_of(hub, two)
        until(lambda: ada.repo.git("rev-parse", "runbus/main") == head)

        # The second time, the node was last adopted by a hub that is lost too.
        for text in ("first", "second"):
            destroy(hub, but=["local"])
            sender.drop(f"{text}.json", {"key": text, "to": ["newb"], "type": "note", "body": {"text": text}})
            restore(hub, path)
            assert "waiting for 'newb'" in str(hub.client.adopt("local", AdoptNode()).missing)
            assert refused(hub.add_node, "new", sshd).code == "diverged"
            assert "runbus run set two --check" in str(hub.client.adopt("local", SURE).missing)
            until(lambda: "node adopt new" in (hub.client.agent(sender.name).waiting or ""))
            hub.client.adopt("new", SURE)
            until(lambda text=text: text in held(reader).values())
        assert "newb" not in str(hub.client.adopt("local", SURE).missing)

        assert steps(lead=lead, newb=replace(newb, brief="Other."))["newb"] == ("keep", ["brief"], False)
        assert steps(lead=lead, newb=newb)["newb"] == ("keep", [], False)
        assert up(lead=lead, newb=newb) == names
        assert steps(lead=lead)["newb"] == ("keep", [], True)

        assert head_of(hub, two) == head
        assert ended(hub.client, ada.ask({"second.txt": "unchecked"})).state != "landed"
        assert hub.runbus("run", "set", "two", "--check", "true", "--json").ok
        assert "run set" not in str(hub.client.adopt("local", SURE).missing)
        assert ended(hub.client, ada.ask({"third.txt": "checked"})).state == "landed"
        hub.client.finish(two, archive=str(tmp_path / "two"))
        assert (tmp_path / "two/repository.bundle").exists()


def comes_through(hub, run, jobs, **options):
    """Adopt an agent that was launched with an engine after the snapshot, and have it start again."""
    path, workspace = snapshot(hub, "before"), hub.folder / "workspace"
    workspace.mkdir()
    command = ["sh", "-c", "echo started >> starts; runbus-agent send --to operator hello; sleep 600"]
    request = NewLaunch("local", command, workspace=str(workspace), headless=True, **options)
    name = hub.client.launch(run, request).name
    until(lambda: hub.texts(run) == ["hello"], 80)
    before, running = hub.becomes(name, "ready"), jobs()
    destroy(hub, but=["local"])
    restore(hub, path)

    hub.client.adopt("local", SURE)
    until(lambda: hub.client.agent(name).state == "ready", 80)
    after = hub.client.agent(name)
    assert (options_of(after), after.job, jobs()) == (options_of(before), before.job, running)
    assert (workspace / "starts").read_text() == "started\n"
    hub.client.restart_agent(name)
    until(lambda: hub.texts(run).count("hello") == 2, 80)
    assert len(jobs()) == len(running) == 1 and jobs() != running
    hub.client.stop_agent(name)
    hub.becomes(name, "stopped")
    assert not jobs()


def test_an_agent_in_a_slurm_job_comes_through_an_adoption(slurm, hub, run):
    comes_through(hub, run, slurm.live_jobs, sbatch="--time=30")


def test_an_agent_in_a_container_comes_through_an_adoption(podman, hub, run):
    def containers():
        return podman("ps", "--quiet").split()

    comes_through(hub, run, containers, container=podman.image, container_args="--env FROM=arguments")
