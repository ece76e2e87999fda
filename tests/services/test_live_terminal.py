"""The terminal as rows: the emulator, and the socket on real tmux."""

import json
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus

from runbus.rules.refusal import Refusal
from runbus.rules.requests import NewLaunch
from runbus.services.terminal.emulator import Emulator
from support.programs import need
from support.screen import Screen
from support.sshd import Relay, Sshd
from support.viewer import viewing
from support.waiting import until

ECHO = 'echo ready; while read -r line; do eval "$line"; done'


def drawn(text):
    emulator = Emulator(10, 4)
    emulator.feed(b"\x1b[?25l" + text.encode())
    return [spans for _, spans in sorted(emulator.take_changes().items())]


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        ("a\r\nb\r\nc\x1b[2Sx", ["c", "", " x", ""]),
        ("a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[T", ["a", "", "b", "d"]),
        ("\x1b]52;c;aGk=\a\x1b]0;title\x1b\\a\x1b[6n\x1b[>c", ["a", "", "", ""]),
    ],
)
def test_scrolling_is_followed_and_requests_are_dropped(output, rows):
    assert ["".join(span.text for span in row).rstrip() for row in drawn(output)] == rows


def test_spans_have_their_looks_and_widths():
    dim, coloured, wide, _ = drawn("\x1b[2ma\x1b[22;38;2;2;5;22;43mb\x1b[m界")[0]
    assert (dim.styles, coloured.styles) == (["dim"], [])
    assert (coloured.colour, coloured.background, wide.text, wide.cells) == ("020516", "yellow", "界", 2)


def test_an_endless_sequence_is_refused():
    with pytest.raises(Refusal, match="cannot read"):
        drawn("\x1b]0;" + "x" * 2**18)


@given(st.lists(st.sampled_from(["\x1b[", "\x1b", "界", "\u0301", *"\r\n\b?;01359@ABCDHJKLMPSTXhmr"])))
def test_any_output_gives_whole_rows_or_a_refusal(pieces):
    try:
        rows = drawn("".join(pieces))
    except Refusal:
        return
    assert all(sum(span.cells for span in row) in (10, 132) for row in rows)


def test_a_terminal_over_ssh_is_guarded_audited_and_yields_its_size(hub, run, tmp_path):
    need("tmux")
    with ExitStack() as stack:
        sshd = stack.enter_context(Sshd(tmp_path / "sshd"))
        relay = stack.enter_context(Relay(sshd.port))
        hub.add_node("far", sshd, target=relay.target)
        name = hub.client.launch(run, NewLaunch("far", ["sh", "-c", ECHO], "a")).name
        (attempt,) = hub.folder.glob(f"node-*/*/*/launches/{name}/attempts/*.json")
        tmux = [need("tmux"), "-S", json.loads(attempt.read_text())["socket"]]
        ada = hub.token("ada", "launch")

        def ask(*words):
            return subprocess.check_output([*tmux, *words], text=True, env=hub.env).splitlines()

        def width():
            return int(ask("display", "-p", "#{window_width}")[0])

        def typists():
            return [it.operator for it in hub.client.audit() if it.action == "agent.type"]

        with pytest.raises(InvalidStatus, match="403"), viewing(hub, ada, origin="http://page.invalid"):
            pass
        for token, code in ((None, "unauthenticated"), (hub.token("bob", "approve"), "forbidden")):
            with viewing(hub, token) as viewer:
                assert viewer.refusal() == code

        with viewing(hub, ada) as viewer:
            viewer.sees(["ready"])
            assert (width(), typists()) == (60, [])
            viewer.enter(r"seq 3000; printf '\033[2;9r\033[3S\033[2T\033[r\033[19Hlast'")
            viewer.sees(until(lambda: "last" in (lines := ask("capture-pane", "-p")) and lines))
            viewer.send(keys="echo stale\r", seen=viewer.clock - 11)
            assert viewer.refusal() == "late-keys"
        until(lambda: width() == 200)
        assert typists() == ["ada"] and "stale" not in hub.client.logs("a")

        stack.enter_context(Screen([*tmux, "attach"], hub.env))
        until(lambda: width() != 200)
        own = width()
        with viewing(hub, ada) as viewer:
            viewer.clock = json.loads(viewer.socket.recv(30))["clock"]
            viewer.enter("echo; echo $((6 * 7))nd")
            until(lambda: "42nd" in hub.client.logs("a"))
            assert width() == own != 60
            hub.client.revoke_token("ada")
            assert viewer.refusal() == "unauthenticated"
        with viewing(hub, cy := hub.token("cy", "launch")) as viewer:
            viewer.socket.recv(30)
            relay.hold_at["down"] = 0
            assert viewer.refusal() == "link-lost" and hub.node("far").state == "connected"
            relay.hold_at["down"] = float("inf")
        with viewing(hub, cy) as viewer:
            viewer.socket.recv(30)
            sshd.stop()
            assert viewer.refusal() == "link-lost"
