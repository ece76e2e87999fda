"""`runbus attach`, in a terminal and from a pipe."""

import json
import re
import shlex
from contextlib import ExitStack

import pytest

from runbus.cli.shell.attach_history import for_the_file
from runbus.rules.requests import NewLaunch
from support.hub import BIN, note
from support.party import Party
from support.screen import Screen
from support.waiting import until


class Attached(Screen):
    def ready(self):
        until(lambda: re.match(r"[\w-]+>$", self.cursor_line()))
        return self

    def do(self, line, outcome):
        self.ready().enter(line)
        self.expect(outcome)

    def bar(self):
        return self.text().rstrip().splitlines()[-1]


@pytest.fixture
def attach(hub):
    with ExitStack() as stack:
        yield lambda *flags, env=None: stack.enter_context(
            Attached([BIN / "runbus", "attach", *flags], hub.env | (env or {}))
        ).ready()


def test_commands_work_in_the_current_run_and_leaving_stops_nothing(hub, run, attach):
    other, agent = hub.client.create_run("other").name, hub.puppet(run, label="scout")
    seat = attach()
    seat.do("send --to scout early", "Several runs are open: other, work")
    seat.do("use wrok", "work")
    seat.do("use work", "work>")
    seat.do('runbus send --to scout "one; $two #3"', "Sent operator-1")
    seat.do("send --run other --to operator elsewhere", "to operator: host-stored")
    assert (hub.texts(run), hub.texts(other)) == (["one; $two #3"], ["elsewhere"])
    seat.do("send --to scout don't", "left open")
    seat.do("attach", "a terminal of their own")
    seat.do("help", "At this prompt")
    seat.ready().press("C-d")
    seat.expect("[status 0]")
    assert hub.client.agent(agent.name).state == "ready"


def test_the_prompt_offers_to_wake_an_idle_agent_in_the_current_run(hub, run, attach):
    party = Party(hub, wake=True)
    member = party.wakeable("a")
    seat = attach("--run", party.run)
    seat.do("run wakes --add 5", "105 left")
    seat.do("send --to a Wake", "[y/N]")
    seat.enter("y")
    seat.expect("Sent operator-1")
    assert member.due().next.id == "operator-1"


def test_the_feed_and_the_bar_move_above_a_half_typed_line_and_text_stays_text(hub, attach):
    party, aside = Party(hub), Party(hub)
    scout, stranger = party.join("scout"), aside.join("stranger")
    seat = attach("--run", party.run)
    seat.expect("0 unread | nodes 1/1 | agents: 1 active", seat.bar)
    seat.type("send --to scout half")
    stranger.send(note("not for this seat", "stranger"))
    stranger.send(note("from another run", "operator"))
    scout.send(note("\x1b]2;owned\x07\x1b[2J<b>x</b>\nend", "operator"))
    seat.expect(r"note scout -> operator: \u001b]2;owned\u0007\u001b[2J<b>x</b> end")
    seat.expect("2 unread", seat.bar)
    assert "from another run" in seat.text() and "not for this seat" not in seat.text()
    assert "owned" not in seat.call("display-message", "-p", "#{pane_title}")
    seat.enter("way")
    seat.expect("Sent operator-1")
    assert scout.read("operator-1").body == {"text": "halfway"}
    seat.expect("operator-1 to scout: tool-read")
    hub.client.change_wakes(party.run, paused=True)
    seat.expect("its wakes are paused")
    seat.expect("1 to look at", seat.bar)


def test_no_event_is_missed_or_repeated_across_a_restart_and_a_long_command(hub, run, attach):
    def post(numbers):
        for number in numbers:
            hub.client.send(note(f"n{number}.", "operator"), run)

    seat = attach("--run", run)
    post([0])
    seat.expect(": n0.")
    hub.kill()
    seat.expect("reconnecting", seat.bar)
    seat.do("status", "runbus start")
    hub.start()
    post(range(1, 10))
    seat.expect("Reconnected.")
    seat.do("wait --type finding", "wait --type finding")
    post(range(10, 300))  # with their receipts, more than the feed holds
    hub.restart()
    post(range(300, 310))
    seat.press("C-c")
    seat.expect(": n309.")
    assert re.findall(r": n(\d+)\.", seat.text()) == [str(number) for number in range(310)]
    seat.expect("310 unread", seat.bar)


def test_tab_completes_commands_runs_agents_and_message_ids(hub, run, attach):
    agent = hub.puppet(run, label="scout")
    sent = agent("send", "--to", "operator", "found it").ok["id"]
    seat = attach()
    for typed, completed in (
        ("doc", "doctor"),
        ("use wo", "use work"),
        ("agent sh", "agent show"),
        ("send --ru", "send --run"),
        ("send --run=work --to=sco", "send --run=work --to=scout"),
        (f"read {sent[:-3]}", f"read {sent}"),
    ):
        seat.ready().type(typed + "\t")
        seat.expect(f"> {completed}", seat.cursor_line)
        seat.press("C-c")


def test_questions_and_full_screen_commands_get_the_terminal(hub, attach):
    party = Party(hub)
    member = party.wakeable("a")
    script = 'echo listening; while read line; do echo "got $line"; done'
    hub.client.launch(party.run, NewLaunch("local", ["sh", "-c", script], "shell"))
    seat = attach("--run", party.run)
    seat.do("send --to a --direct Wake", "[y/N]")
    member.send(note("meanwhile", "operator"))
    seat.enter("y")
    seat.expect("Sent operator-1")
    seat.expect(": meanwhile")
    assert seat.text().index("Sent operator-1") < seat.text().index(": meanwhile")

    seat.do("agent terminal shell", "listening")
    seat.enter("hello")
    seat.expect("got hello")
    seat.type("\x02d")
    seat.do("log --follow", "Ctrl-C ends it")
    seat.press("C-c")
    seat.do("exit", "[status 0]")


def test_history_is_private_lasts_and_holds_no_secret(hub, run, attach):
    first = attach("--run", run)
    first.do("hunter2", "No such command")
    first.do(" run create unsaid", "Run unsaid")
    first.do("launch --node local --label x --headless --env KEY=hunter2 -- sleep 600", "is ready")
    history = hub.state / "attach-history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in history.read_text() and "unsaid" not in history.read_text()
    second = attach()
    second.press("Up")
    second.expect("--env KEY -- sleep 600", second.cursor_line)


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("agent resume a --env=K=v=w --env 'L=x y'", "agent resume a --env K --env L"),
        ("send --to a 'the token count is 5'", "send --to a 'the token count is 5'"),
        ("token create ada --scope admin", "token create ada --scope admin"),
        ("launch --evn K=v -- agent", None),
        ("launch -- sh -c 'cd x; K=v agent'", None),
        ("launch -- agent --api-key v", None),
        ("launch -- git clone https://me:v@example.org/x", None),
        (f"send --to a 'use invite_{'x' * 32}'", None),
        (f"send --to a runbus_{'x' * 43}", None),
    ],
)
def test_the_history_file_gets_a_line_only_without_its_secrets(typed, kept):
    assert for_the_file(shlex.split(typed)) == kept


def test_a_revoked_token_is_said_and_not_taken_for_a_restart(hub, attach):
    seat = attach(env={"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("ada")})
    seat.expect("nodes 1/1", seat.bar)
    hub.client.revoke_token("ada")
    hub.client.create_run("unseen")
    seat.expect("unauthenticated", seat.bar)
    assert "unseen" not in seat.text()


def test_piped_commands_run_in_order_with_one_document_each(shared, room):
    script = (
        f"\ufeff# don't\r\nuse {room}\r\n\nsend --to operator \\\n 'two\n# lines'\ninvite\ninvite list\nlog"
    )
    done = shared.runbus("attach", "--json", input=script)
    assert done.status == 0, done.out
    used, sent, invite, _, log = map(json.loads, done.out.splitlines())
    assert used["name"] == invite["run"] == room
    assert [(it["id"], it["body"]["text"]) for it in log] == [(sent["id"], "two\n# lines")]


@pytest.mark.parametrize(
    ("line", "flags", "status", "texts"),
    [
        ("use nowhere", [], 1, []),
        ("sned", ["--keep-going"], 2, ["after"]),
        ("send --to operator -", [], 2, []),
        ("send --to operator 'open", [], 2, []),
        ("exit", [], 0, []),
    ],
)
def test_a_pipe_ends_with_the_status_of_its_first_failure(shared, room, line, flags, status, texts):
    done = shared.runbus("attach", "--run", room, *flags, input=f"{line}\nsend --to operator after\n")
    assert (done.status, shared.texts(room)) == (status, texts)


def test_a_tilde_in_a_path_is_the_home_folder(shared, tmp_path):
    script = "run create kept\nrun finish kept --confirm --archive ~/kept\nbus-verify ~/kept\n"
    done = shared.runbus("attach", input=script, env={"HOME": str(tmp_path)}, cwd=shared.folder)
    assert done.status == 0 and (tmp_path / "kept/manifest.json").exists()


def test_attach_needs_a_controller(shared, tmp_path):
    assert shared.runbus("attach", env={"RUNBUS_STATE_DIR": str(tmp_path)}).status == 3


def test_a_request_shows_as_it_comes_and_is_answered_at_the_prompt(api, stand_in):
    scout, other = stand_in("scout"), api.operator.create_run(f"{api.run}-other").name
    with Attached([BIN / "runbus", "attach", "--run", other], api.hub.env) as seat:
        seat.ready()
        scout.ask("Bash", "make\x1b[2J\nmake install")
        seat.expect("  | make\\u001b[2J\n  | make install\n  Run `runbus approve")
        seat.do(re.search("`(runbus approve .*?)`", seat.text())[1], "took the answer")
        seat.expect("It was allowed by operator")
    assert [each.allow for each in scout.answers] == [True]
