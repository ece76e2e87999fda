"""The console in real Chromium."""

import re
import shlex
from contextlib import suppress
from itertools import product

import pytest
from federation.stand_in import StandIn
from playwright.sync_api import Error, expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.body import TYPES
from runbus.rules.draft import Draft
from runbus.rules.requests import NewLaunch
from runbus.rules.roster import Profile
from runbus.rules.states import DELIVERY_MOVES
from runbus.rules.text.wrapper import printable
from runbus.rules.wakes import Binding
from support.hub import note, run_command
from support.lossy import LossyLink
from support.party import Party
from support.programs import need
from support.seat import Seat

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
HOSTILE, AS_SHOWN = f"{MARKUP}\x1b[2J\u202e", f"{MARKUP}\\u001b[2J\\u202e"


def press(page, *buttons):
    for name in buttons:
        page.get_by_role("button", name=name, exact=True).last.click()


def field(page, label):
    return page.get_by_role("dialog").get_by_label(re.compile(f"^{label}")).first


def submit(page, button):
    page.get_by_role("dialog").get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_an_operator_launches_sends_watches_the_receipt_and_closes_the_run(shared, visit, tmp_path):
    page, gate = visit(shared.runbus("console").out.strip()), tmp_path / "may read"
    assert "signin" not in page.url and page.context.cookies() == []
    press(page, "New run")
    field(page, "Name").fill("from-the-console")
    submit(page, "Create run")

    script = 'until [ -e "$0" ]; do sleep 0.1; done; runbus-agent read operator-1; exec sleep 600'
    press(page, "Launch agent")
    field(page, "Command").fill(shlex.join(["sh", "-c", script, str(gate)]))
    field(page, "Label").fill("scout")
    page.get_by_text("More options").click()
    field(page, "No terminal").check()
    submit(page, "Launch")

    press(page, "Compose")
    field(page, "scout").check()
    field(page, "Text").fill("Look at the parser.")
    submit(page, "Send")
    page.get_by_role("link", name="Mail").click()
    receipt = page.get_by_role("article", name="operator-1").locator(".receipt")
    expect(receipt).to_have_text("scout: in its inbox")
    gate.touch()
    expect(receipt).to_have_text("scout: read")

    press(page, "Close", "Close run")
    expect(page.get_by_role("alert")).to_contain_text("cannot close yet")
    press(page, "Cancel")
    page.get_by_role("link", name="Team").click()
    page.get_by_role("link", name="Agents").click()
    press(page, "Stop")
    submit(page, "Stop agent")
    press(page, "Close")
    submit(page, "Close run")
    expect(page.locator("h1")).to_contain_text("closed")
    assert shared.client.run("from-the-console").state == "closed"


def test_a_used_link_signs_nobody_in(shared, visit):
    link = sign_in_link(shared.client)
    expect(visit(link).locator("h1")).to_have_text("Overview")
    again = visit(link)
    expect(again.get_by_role("alert")).to_contain_text("used, expired or unknown")
    assert again.evaluate("sessionStorage.length") == 0


def test_the_policy_forbids_markup_from_strings_and_inline_script(shared, browser):
    with browser.new_context() as context:
        page = context.new_page()
        assert "default-src 'none'" in page.goto(shared.url).headers["content-security-policy"]
        for attempt in ("document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"):
            with pytest.raises(Exception, match="Trusted"):
                page.evaluate(attempt)
    for name in ("__init__.py", "../pyproject.toml", "%2e%2e/console/main.js", "core"):
        assert shared.http("GET", f"/console/{name}")[0] == 404


def test_what_agents_write_stays_text_in_every_view(shared, visit):
    need("tmux")
    party = Party(shared)
    agent = party.join("writer", profile=Profile(HOSTILE, HOSTILE, HOSTILE, HOSTILE))
    bodies = {
        "finding": {"claim": HOSTILE, "evidence": HOSTILE, "refs": [HOSTILE], "provenance": "fetched"},
        "rank": {"re": f"{agent.name}-1", "score": 1, "basis": HOSTILE},
        "question": {"text": HOSTILE, "to": HOSTILE},
        "answer": {"re": f"{agent.name}-1", "text": HOSTILE},
        "handoff": {"path": HOSTILE, "status": "ready", "note": HOSTILE},
        "note": {"text": HOSTILE},
        "cost": {"consumed": HOSTILE, "produced": HOSTILE},
    }
    assert set(bodies) == set(TYPES)
    for kind, body in bodies.items():
        agent.send(Draft(kind, body, ["operator"], subject=HOSTILE))
    command = ["sh", "-c", 'printf "%s\\n" "$0"; exec sleep 600']
    screen = shared.client.launch(party.run, NewLaunch("local", [*command, MARKUP])).name
    log = shared.client.launch(party.run, NewLaunch("local", [*command, HOSTILE], headless=True)).name

    page = visit(sign_in_link(shared.client))
    tabs = ("threads", "findings", "questions", "handoffs", "costs", "agents", f"agents/{agent.name}")
    places = {f"runs/{party.run}/{tab}": ("main", AS_SHOWN) for tab in (*tabs, "search?q=onerror")}
    places |= {
        f"runs/{party.run}/agents/{screen}?history=1": ("pre", MARKUP),
        f"runs/{party.run}/agents/{log}": ("pre", AS_SHOWN),
        "inbox/all": ("main", AS_SHOWN),
    }
    for place, (where, text) in places.items():
        page.goto(f"{shared.url}/#/nowhere")
        expect(page.locator("main")).to_contain_text("no such page")
        page.goto(f"{shared.url}/#/{place}")
        expect(page.locator(where)).to_contain_text(text)
        expect(page.locator("main img, main script")).to_have_count(0)

    page.goto(f"{shared.url}/#/runs/{party.run}")
    press(page, "Launch agent")
    field(page, "Command").fill("true")
    field(page, "Label").fill(MARKUP)
    press(page, "Launch")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    press(page, "Cancel", "Finish")
    expect(page.get_by_role("dialog")).to_contain_text("7 unread copies")
    submit(page, "Finish run")
    assert shared.client.agent(screen).state == "stopped"


def test_a_direct_send_is_shown_first_and_wakes_can_be_paused_and_rebound(shared, visit):
    party = Party(shared)
    agent = party.wakeable("sleeper")
    page = visit(sign_in_link(shared.client), f"runs/{party.run}/threads")
    press(page, "Pause", "Compose")
    field(page, "sleeper").check()
    field(page, "Text").fill("Wake up.")
    field(page, "Direct").check()
    press(page, "Send")
    expect(page.get_by_role("dialog", name="Send this direct?")).to_contain_text(
        re.compile(f"{agent.name}.*Wake up.")
    )
    press(page, "Back")
    assert shared.client.log(party.run) == []
    field(page, "Text").fill("Wake up now.")
    press(page, "Send")
    submit(page, "Send direct")
    expect(page.locator(".receipt")).to_contain_text("wakes are paused")
    press(page, "Resume")
    assert agent.due(wait=30).next.body == {"text": "Wake up now."}

    agent.bind(Binding("another session", "idle"))
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("listitem").filter(has_text=agent.name).get_by_role("button", name="Rebind").click()
    shared.becomes(agent.name, "ready")


def test_the_inbox_is_answered_by_keyboard_alone(hub, visit):
    agent = Party(hub).join("asker")
    asked = agent.send(Draft("question", {"text": "Which branch?"}, ["operator"])).id
    page = visit(sign_in_link(hub.client))
    page.keyboard.press("i")
    expect(page.get_by_role("article")).to_contain_text("Which branch?")
    assert hub.client.unread() == 1
    page.keyboard.press("j")
    expect(page.get_by_role("article")).to_be_focused()
    Seat(visit, phone=False).press(page.get_by_role("button", name="Answer"))
    expect(field(page, "Text")).to_be_focused()
    page.keyboard.type("main")
    page.keyboard.press("Control+Enter")
    expect(page.locator("main")).to_contain_text("Nothing unread")
    assert [each.body for each in agent.inbox()] == [{"re": asked, "text": "main"}]


def test_the_page_catches_up_after_a_restart_and_keeps_what_is_typed(hub, run, visit):
    page = visit(sign_in_link(hub.client), f"runs/{run}/threads")
    page.get_by_role("searchbox").fill("half a thou")
    hub.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    hub.start()
    hub.client.send(note("after the restart", "operator"), run)
    expect(page.get_by_role("article")).to_contain_text("after the restart")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half a thou")


def test_threads_hold_still_while_they_are_read_and_page_back(shared, room, visit):
    for number in range(25):
        shared.client.send(note(f"number {number}", "operator"), room)
    page = visit(sign_in_link(shared.client), f"runs/{room}/threads")
    newest = page.get_by_role("article").first
    expect(newest).to_contain_text("number 24")
    with page.expect_response(re.compile("until=")):
        page.get_by_role("link", name="Older").scroll_into_view_if_needed()
    shared.client.send(note("the latest", "operator"), room)
    expect(page.get_by_role("button", name="1 new message")).to_be_visible()
    expect(newest).to_contain_text("number 24")
    page.get_by_role("link", name="Older").click()
    expect(newest).to_contain_text("number 4")
    page.get_by_role("link", name="Back to the newest").click()
    expect(newest).to_contain_text("the latest")


def test_signing_out_says_which_agents_it_would_cut_off(shared, room, visit):
    agent = shared.client.launch(room, NewLaunch("local", ["false"], label="fragile", headless=True)).name
    shared.becomes(agent, "exited")
    for keep in (True, False):
        page = visit(sign_in_link(shared.client), f"runs/{room}/agents/{agent}")
        for action, said in (("Resume", "fragile: "), ("Renew grant", "now depends on this session")):
            page.get_by_role("region", name="fragile").get_by_role("button", name=action).click()
            expect(page.get_by_role("status")).to_contain_text(said)
        press(page, "Sign out")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile("1 agent could send no more.*fragile"))
        field(page, "Keep them working").set_checked(keep)
        press(page, "Sign out")
        expect(page.get_by_role("alert")).to_have_text("You are signed out.")
        assert (shared.client.agent(agent).grant.problem is None) == keep


def test_a_token_made_in_administration_observes_until_it_is_revoked(shared, room, visit):
    page = visit(sign_in_link(shared.client), "admin")
    press(page, "New token")
    field(page, "User").fill(room)
    press(page, "Create token")
    env = {"RUNBUS_URL": shared.url, "RUNBUS_TOKEN": page.get_by_role("dialog").locator("code").inner_text()}
    submit(page, "Done")
    observer = visit(shared.runbus("console", env=env).out.strip(), f"runs/{room}/threads")
    expect(observer.locator("h1")).to_have_text(room)
    expect(observer.locator("main").get_by_role("button")).to_have_count(0)

    page.reload()
    page.get_by_role("row").filter(has_text=room).filter(has_text="console").get_by_role("button").click()
    submit(page, "Revoke token")
    with suppress(Error):  # the page may notice first, and reload itself
        observer.goto(f"{shared.url}/#/inbox")
    expect(observer.get_by_role("alert")).to_contain_text("revoked")
    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("token.revoke")


def test_an_invite_made_in_administration_admits_an_agent_unless_it_is_revoked(hub, run, visit, tmp_path):
    page = visit(sign_in_link(hub.client), "admin/invites")

    def invite():
        press(page, "New invite")
        field(page, "Run").select_option(label=run)
        press(page, "Create invite")
        shown = page.get_by_role("dialog", name=f"Invite to {run}")
        expect(shown).to_contain_text("From another machine, forward this port")
        command = shown.locator(".copyable code").inner_text()
        submit(page, "Done")
        return command

    def join(command, identity):
        env = hub.env | {"RUNBUS_AGENT_FILE": str(tmp_path / identity)}
        return run_command(["sh", "-c", f"{command} --json"], env, cwd=hub.home)

    revoked = invite()
    press(page, "Revoke")
    expect(page.locator("main")).to_contain_text("No live invites")
    assert join(revoked, "first").status == 1 and hub.client.agents(run) == []

    joined = join(invite(), "second").ok
    assert joined["run"] == run
    expect(page.get_by_role("row").last).to_contain_text(f"Used by {joined['name']}")
    expect(page.get_by_role("button", name="Revoke")).to_have_count(0)


def test_a_peer_is_added_checked_and_removed_in_administration(hub, run, visit):
    page = visit(sign_in_link(hub.client), "admin/peers")
    press(page, "Turn on")
    field(page, "Allow plain HTTP").check()
    submit(page, "Turn on")
    with StandIn() as peer:
        peer.answer = lambda _: (503, {"detail": HOSTILE})
        press(page, "Add peer")
        field(page, "URL").fill(peer.url)
        submit(page, "Add peer")
        sent = hub.client.send(note("hi", peer.carol), run)
        expect(page.get_by_role("row").filter(has_text=peer.url)).to_contain_text("onerror=alert(1)")
        press(page, "Check")
        expect(page.get_by_role("dialog")).to_contain_text("Connection: ok")
        submit(page, "Done")
        press(page, "Remove")
        expect(page.get_by_role("dialog")).to_contain_text("1 queued message would fail.")
        submit(page, "Remove peer")
        hub.reaches(run, sent, "failed")
    press(page, "Turn off")
    submit(page, "Turn off")
    assert not hub.client.federation().enabled


def test_many_receipts_that_say_the_same_are_counted(shared, visit):
    party = Party(shared)
    readers = [party.join(f"reader{number}") for number in range(10)]
    sent = shared.client.send(note("To all.", *(each.name for each in readers)), party.run)
    page = visit(sign_in_link(shared.client), f"runs/{party.run}/threads")
    expect(page.locator(".receipt")).to_have_text(["10 recipients: stored on the hub"])
    readers[3].read(sent.id)
    expect(page.locator(".receipt")).to_have_text(["9 recipients: stored on the hub", "reader3: read"])
    page.get_by_role("link", name="9 recipients").click()
    expect(page.locator("button.receipt")).to_have_count(10)


def test_no_view_is_wider_than_a_phone_and_every_receipt_has_words(shared, visit):
    party = Party(shared)
    party.join("w" * 80).send(Draft("finding", {"claim": "w" * 500, "provenance": "computed"}, ["operator"]))
    page = visit(sign_in_link(shared.client), viewport={"width": 360, "height": 740})
    pages = {
        f"runs/{party.run}": ("Mail", "Findings", "Network", "Threads", "Team"),
        "admin": ("Invites", "Peers", "Capacity", "Settings", "Audit log", "Users and tokens"),
        "inbox": ("All",),
    }
    for place, links in pages.items():
        page.goto(f"{shared.url}/#/{place}")
        for name in links:
            link = page.locator("nav").get_by_role("link", name=re.compile(f"^{name}"))
            link.click()
            expect(link).to_have_attribute("aria-current", "page")
            assert page.evaluate("document.documentElement.scrollWidth") == 360, name
    known = page.evaluate("import('./console/core/api.js').then((it) => it.vocabulary.delivery_states)")
    assert set(known) == set(DELIVERY_MOVES)
    assert (known["node-stored"]["cancellable"], known["uncertain"]["cancellable"]) == (True, False)


def test_a_reply_goes_to_those_ticked_and_outlasts_the_author(shared, visit):
    party = Party(shared)
    author, other = party.join("author"), party.join("other")
    author.send(Draft("finding", {"claim": "It leaks.", "provenance": "computed"}, ["operator"]))
    page = visit(sign_in_link(shared.client), f"runs/{party.run}/findings")
    press(page, "Reply")
    field(page, "author").uncheck()
    field(page, "Text").fill("Not for the author.")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    page.get_by_text("More recipients").click()
    page.get_by_role("group", name="Cc").get_by_label("other").check()
    submit(page, "Send")
    assert (author.unread(), other.unread()) == (0, 1)

    author.leave()
    expect(page.get_by_role("button", name="Reply")).to_have_count(0)
    press(page, "Rank")
    expect(page.get_by_role("dialog")).to_contain_text("No longer taking mail")
    expect(page.get_by_role("dialog").get_by_label("author")).to_have_count(0)
    field(page, "Score").fill("1")
    field(page, "Basis").fill("Reproduced.")
    submit(page, "Send")
    assert shared.client.log(party.run)[-1].to == ["operator"]


def test_a_second_click_does_not_act_on_what_has_moved_under_the_pointer(hub, run, visit):
    for text in "abc":
        hub.client.send(note(text, "operator"), run)
    page = visit(sign_in_link(hub.client), "inbox")
    place = page.get_by_role("button", name="Mark read").first.bounding_box()
    page.mouse.move(place["x"] + 5, place["y"] + 5)
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(page.get_by_role("article")).to_have_count(2)
    press(page, "Reply")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert hub.client.unread() == 2


def test_a_second_key_press_neither_confirms_a_preview_nor_dismisses_a_secret(shared, visit):
    party = Party(shared)
    party.wakeable("sleeper")
    page = visit(sign_in_link(shared.client), f"runs/{party.run}")
    press(page, "Compose")
    field(page, "sleeper").check()
    field(page, "Direct").check()
    field(page, "Text").fill("Wake up.\n" * 14)
    preview = page.get_by_role("dialog", name="Send this direct?")
    for key in ("Control+Enter", "Control+Enter", "Enter"):
        page.keyboard.press(key)
        expect(preview).to_be_visible()
    press(page, "Back", "Cancel")
    assert shared.client.log(party.run) == []

    page.goto(f"{shared.url}/#/admin")
    press(page, "New token")
    field(page, "User").fill("hasty")
    for _ in range(2):
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog", name="Token for hasty")).to_be_visible()
    submit(page, "Done")


def test_wakes_are_added_once_however_many_answers_are_lost(shared, room, visit):
    budget = shared.client.run(room).wakes.budget
    with LossyLink(shared) as link:
        page = visit(sign_in_link(shared.client).replace(shared.url, link.url), f"runs/{room}")
        page.get_by_role("button", name=re.compile("^Add")).click()
        link.to_lose = 99
        press(page, "Add wakes")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("no answer")
        link.to_lose = 0
        submit(page, "Add wakes")
    assert shared.client.run(room).wakes.budget == budget + 100


def test_the_page_spells_out_the_same_invisible_characters_as_the_terminal(shared, visit):
    tags = "".join(chr(0xE0000 + ord(each)) for each in "gbsct\x7f")
    texts = ["".join(map(chr, range(start, start + 0x800))) for start in range(0, 0xD800, 0x800)]
    texts += ["".join(map(chr, range(*span))) for span in ((0xE000, 0x20000), (0xE0000, 0xE1001))]
    visible = "a1\u20e3\u2764\U0001f3f4\u845b\u1820\u0628\u0915\u1780\u05d0"
    hidden = [tags, "\ufe0f\u200d", "\u200c\u200c", *"\ufe00\ufe0f\U000e0100\u180b\u200b\u200c\u200d\u200f"]
    texts += map("".join, product(visible, hidden, visible))
    draw = """async (texts) => {
        const { h } = await import("./console/core/dom.js");
        return texts.map((text) => h("p", text).textContent);
    }"""
    assert visit(sign_in_link(shared.client)).evaluate(draw, texts) == list(map(printable, texts))


def test_all_mail_is_marked_read_and_waking_is_switched_on(hub, run, visit):
    for text in "ab":
        hub.client.send(note(text, "operator"), run)
    page = visit(sign_in_link(hub.client), "inbox")
    press(page, "Mark all read")
    expect(page.locator("main")).to_contain_text("Nothing unread")
    page.goto(f"{hub.url}/#/runs/{run}")
    press(page, "Change")
    submit(page, "Turn on")
    assert hub.client.run(run).wakes.by_default


def test_a_refusal_that_its_agent_never_saw_is_cleared_from_the_overview(hub, run, visit):
    agent = hub.puppet(run)
    agent.drop("1.json", b"not JSON")
    page = visit(sign_in_link(hub.client))
    press(page, "Clear refusals")
    expect(page.locator("main")).to_contain_text("All clear")
    assert hub.client.agent(agent.name).rejects == []
