"""An agent's live terminal and its page's buttons, in real Chromium."""

import re

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.node.launch import attempts
from runbus.rules.requests import NewLaunch
from support.programs import need
from support.waiting import until

# Asks for the clipboard, a link and markup, then spells out each byte that it is sent.
SPELL = r"""
printf '\033]52;c;aGk=\a\033]8;;http://page.invalid\a<img src=x>\033]8;;\a \033[31mred\033[m\n'
stty raw -echo; printf '\033[?2004hready\r\n'
while :; do printf '%s' "$(dd bs=1 count=1 2>/dev/null | od -An -tx1 | tr -d ' ')."; done
"""
PASTE = """(field, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_keys_reach_the_agent_once_and_never_after_a_lost_connection(shared, room, seat):
    need("tmux")
    name = shared.client.launch(room, NewLaunch("local", ["sh", "-c", SPELL])).name
    page, sockets, is_cut, typed = seat.visit(sign_in_link(shared.client)), [], False, ""

    def relay(socket):
        sockets.append(socket)
        socket.close(code=4000) if is_cut else socket.connect_to_server()

    def arrives(keys):
        nonlocal typed
        typed += "".join(f"{byte:02x}." for byte in keys.encode())
        expect(screen).to_contain_text(re.compile(r"ready\s*" + r"\s*".join(map(re.escape, typed)) + r"\s"))

    page.route_web_socket(re.compile("/screen"), relay)
    page.goto(f"{shared.url}/#/runs/{shared.client.run(room).id}/agents/{name}")
    page.reload()  # a route holds only for a page that is loaded after it
    panel = page.get_by_role("region", name="Terminal")
    screen, state = panel.get_by_role("group", name="Screen"), panel.get_by_role("status")
    expect(screen).to_contain_text(re.compile(r"<img src=x> red\s+ready"))
    expect(screen.get_by_text("red", exact=True)).to_have_css("color", "rgb(244, 112, 103)")
    expect(screen.locator("a, img")).to_have_count(0)
    assert screen.evaluate("(it) => it.scrollWidth <= it.clientWidth")
    assert sockets[0].url == f"{shared.url.replace('http', 'ws')}/v1/agents/{name}/screen"

    seat.press(screen)
    page.keyboard.type("j?é")  # two are shortcuts of the page
    arrives("j?é")
    if seat.phone:
        for key in ("Tab", "Down", "Down", "Ctrl-C", "Enter", "Escape"):
            seat.press(panel.get_by_role("button", name=key))
    else:
        for key in ("Tab", "ArrowDown", "ArrowDown", "Control+c", "Enter", "Escape"):
            page.keyboard.press(key)
    arrives("\t\x1b[B\x1b[B\x03\r\x1b")
    panel.get_by_role("textbox").evaluate(PASTE, "a\n\x1bb")
    arrives("\x1b[200~a\rb\x1b[201~")

    is_cut = True
    sockets[-1].close(code=4000)
    expect(state).to_contain_text("Disconnected")
    page.keyboard.type("lost")
    is_cut = False
    expect(state).to_contain_text(re.compile("Live.*was not sent"))
    page.keyboard.type("z")
    arrives("z")

    page.keyboard.press("Control+]")
    expect(screen).to_be_focused()
    seat.press(panel.get_by_role("link", name="Earlier lines"))
    expect(panel.locator("pre")).to_contain_text(typed[-6:])

    seat.press(panel.get_by_role("link", name="Live terminal"))
    seat.press(screen)
    shared.stop_launched(shared.client.run(room).id)
    expect(page.locator("#notices")).to_contain_text("The terminal has ended")
    page.keyboard.type("o")  # the overview's shortcut
    assert page.evaluate("location.hash").endswith(name)


def test_the_agent_page_interrupts_continues_restarts_and_parks(api, stand_in, seat):
    scout = stand_in("scout")
    page = seat.visit(sign_in_link(api.operator), f"runs/{api.operator.run(api.run).id}/agents/{scout.name}")

    def press(name):
        seat.press(page.get_by_role("region", name="scout").get_by_role("button", name=name, exact=True))

    def record():
        return api.operator.agent(scout.name)

    scout.start_turn()
    press("Interrupt")
    until(lambda: scout.interrupts == 1)
    press("Continue")
    until(lambda: len(scout.heard) == 1)
    scout.finish("**Done.**")
    expect(page.get_by_text("Done.", exact=True)).to_be_visible()

    before = attempts.latest(scout.launch).number
    press("Restart")
    expect(page.locator("#notices")).to_contain_text("scout:")
    until(lambda: attempts.latest(scout.launch).number == before + 1 and record().presence == "idle")
    press("Park")
    until(lambda: record().state == "exited")
    expect(page.get_by_role("region", name="scout").get_by_text("Parked", exact=True)).to_be_visible()
    press("Resume")
    until(lambda: record().state == "ready")
