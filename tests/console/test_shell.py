"""What every page of the console shares: drafts, refusals, busy states, the place, the focus and the link."""

import re
import signal

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.draft import Draft
from support.hub import note
from support.lossy import LossyLink
from support.party import Party
from support.seat import Seat
from support.waiting import until


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).last


def field(page, label):
    return page.get_by_role("dialog").get_by_label(re.compile(f"^{label}")).first


def test_a_form_keeps_its_draft_and_names_the_field_at_fault(shared, room, seat):
    page = seat.visit(sign_in_link(shared.client), f"runs/{room}/threads")
    seat.press(button(page, "Compose"))
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    seat.fill(field(page, "Text"), "It leaks.")
    seat.choose(field(page, "Type"), "finding")
    expect(field(page, "Claim")).to_have_value("It leaks.")
    page.evaluate("history.back()") if seat.phone else page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    seat.press(button(page, "Compose"))
    expect(field(page, "Claim")).to_have_value("It leaks.")
    seat.press(button(page, "Cancel"))
    seat.press(button(page, "Compose"))
    expect(field(page, "Text")).to_have_value("")
    page.keyboard.press("Escape")

    seat.press(button(page, "Launch agent"))
    seat.fill(field(page, "Command"), "true")
    seat.fill(field(page, "Workspace"), "/no/such/folder")
    seat.press(button(page, "Launch"))
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^Workspace: There is no folder.* another\.$"))
    expect(field(page, "Workspace")).to_be_focused()
    expect(field(page, "Workspace")).to_have_attribute("aria-invalid", "true")
    seat.press(page.get_by_text("More options"))
    seat.fill(field(page, "Options for sbatch"), "--time=1")
    seat.fill(field(page, "Container image"), "agents")
    seat.press(button(page, "Launch"))
    expect(page.get_by_role("alert")).to_contain_text("Container image: An agent runs in a Slurm job or")


def test_a_lost_answer_a_slow_one_and_a_frozen_link_are_each_told_as_they_are(shared, room, visit):
    with LossyLink(shared) as link:
        page = visit(sign_in_link(shared.client).replace(shared.url, link.url), f"runs/{room}/threads")
        button(page, "Compose").click()
        field(page, "operator").check()
        field(page, "Text").fill("first")
        link.to_lose = 99
        button(page, "Send").click()
        expect(page.get_by_role("alert")).to_contain_text("no answer")
        link.to_lose = 0
        field(page, "Text").fill("second")
        button(page, "Send").click()
        (first,) = shared.client.log(room)
        expect(page.get_by_role("alert")).to_contain_text(f"sent {first.id}. Your later change to Text")

        held = []
        page.route("**/messages", lambda route: held.append(route))
        button(page, "Send").click()
        button(page, "Hide").click()
        expect(page.locator("#notices")).to_contain_text("Send: waiting")
        until(lambda: page.title() and held).pop().continue_()  # only a call to the page runs its routes
        expect(page.locator("#notices")).to_contain_text("Sent operator-")
        expect(page.get_by_role("article")).to_have_count(2)

        gate = [held.append]
        page.route("**/summary", lambda route: gate[0](route))
        page.keyboard.press("c")
        expect(page.locator("#notices")).to_contain_text("Compose: waiting")
        gate[0] = lambda route: route.continue_()
        for route in held:
            route.continue_()
        expect(page.get_by_role("dialog")).to_be_visible()
        expect(page.locator("#notices")).not_to_contain_text("waiting")
        page.keyboard.press("Escape")

        shared.process.send_signal(signal.SIGSTOP)  # nothing is answered, and nothing fails
        try:
            page.get_by_role("link", name="Administration").click()
            expect(page.locator(".sidebar header")).to_contain_text("Offline")
            expect(page.get_by_role("article")).to_have_count(2)
        finally:
            shared.process.send_signal(signal.SIGCONT)
        expect(page.locator("h1")).to_have_text("Administration")


def test_an_open_plan_follows_the_hub_but_takes_a_second_press(shared, visit):
    party = Party(shared)
    page = visit(sign_in_link(shared.client), f"runs/{party.run}")
    button(page, "Finish").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nobody")
    assert shared.runbus("task", "add", "Mend the lexer", "--run", party.run, "--json").ok
    party.join("latecomer").send(note("do not finish", "operator"))
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("latecomer.*1 unread copy.*undone1 task"))
    button(page, "Finish run").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    button(page, "Finish run").click()
    expect(page.locator("h1")).to_contain_text("closed")


def test_an_address_opens_at_its_message_and_back_keeps_the_place(shared, seat):
    party = Party(shared)
    agent = party.join("talker")
    root = agent.send(note("root", "operator")).id
    replies = [agent.send(Draft("note", {"text": "on"}, ["operator"], reply_to=root)).id for _ in range(50)]
    page = seat.visit(sign_in_link(shared.client), f"runs/{party.run}/threads/{replies[4]}")
    named = page.get_by_role("article", name=replies[4], exact=True)
    expect(named).to_have_attribute("aria-current", "location")
    expect(named).to_be_in_viewport()
    expect(named).to_be_focused()
    expect(page.get_by_role("link", name="6 later replies")).to_be_attached()

    link = page.get_by_role("article", name=replies[10], exact=True).locator(".stamp")
    seat.press(link)
    expect(named).to_have_count(0)
    page.go_back()
    expect(named).to_be_attached()
    expect(link).to_be_in_viewport()
    expect(link).to_be_focused()


def test_the_focus_outlasts_a_reordering_and_an_emptied_page_leads_to_the_rest(shared, visit):
    party = Party(shared)
    agent = party.join("asker")
    asked = [agent.send(Draft("question", {"text": "Why?"}, ["operator"])).id for _ in range(31)]
    page = visit(sign_in_link(shared.client), f"runs/{party.run}/questions?offset=30")
    expect(page.get_by_role("article")).to_have_count(1)
    shared.client.send(Draft("answer", {"re": asked[0], "text": "So."}, [agent.name]), party.run)
    expect(page.get_by_role("article")).to_have_count(30)

    page.goto(f"{shared.url}/#/runs/{party.run}/threads")
    link = page.locator(".thread").nth(1).locator(".stamp")
    expect(link).to_have_attribute("href", re.compile(f"{asked[-1]}$"))
    link.focus()
    agent.send(Draft("note", {"text": "Well?"}, ["operator"], reply_to=asked[-1]))
    expect(page.locator(".thread").first).to_contain_text("Well?")
    expect(page.locator(".stamp").first).to_be_focused()


def test_a_phone_with_many_runs_shows_the_content_first_and_reaches_the_whole_menu(shared, visit):
    names = [shared.client.create_run(f"one-of-many-{number}").name for number in range(21)]
    seat = Seat(visit, phone=True)
    page = seat.visit(sign_in_link(shared.client))
    for name in (names[0], names[-1]):
        expect(page.locator("h1")).to_be_in_viewport(ratio=1)
        seat.press(page.get_by_role("button", name="Menu"))
        button(page, "Sign out").tap(trial=True)
        seat.press(page.locator(".sidebar").get_by_role("link", name=name))
        expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator("h1")).to_be_in_viewport(ratio=1)
    seat.press(button(page, "Compose"))
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
