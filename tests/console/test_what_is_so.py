"""Search, the audit log, boards and concerns show what is so: in the hub's answers, and on the page."""

import re

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.draft import Draft
from runbus.rules.requests import NewLaunch
from support.far_node import far_node
from support.hub import note
from support.party import Party


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def test_a_search_keeps_its_filter_and_marks_its_hits(shared, seat):
    party = Party(shared)
    scout, other = party.join("scout"), party.join("other")
    scout.send(note("Because it is used <b>here</b>.", "operator"))
    scout.send(note("filler\n" * 40 + "It uses the parser.", "operator"))
    other.send(note("I use it too.", "scout"))
    page = seat.visit(sign_in_link(shared.client), f"runs/{party.run}/threads")
    seat.choose(page.get_by_label("From", exact=True), "scout")
    expect(page.get_by_role("article")).to_have_count(2)
    seat.fill(page.get_by_label("Search this run"), "use")
    page.keyboard.press("Enter")
    expect(page.locator(".found mark")).to_have_text(["uses"])
    expect(page.locator(".content mark")).to_have_text(["uses", "used"])
    seat.choose(page.get_by_label("From", exact=True), "From anyone")
    expect(page.locator(".content mark")).to_have_text(["use", "uses", "used"])


def test_the_audit_log_is_in_words_and_can_be_narrowed(shared, seat):
    party = Party(shared)
    name = party.join("scout").name
    page = seat.visit(sign_in_link(shared.client), "admin/audit")
    seat.choose(page.get_by_label("Kind"), "Invite")
    expect(page.locator("tbody code", has_text="console.signin")).to_have_count(0)
    seat.fill(page.get_by_label("About"), name)
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_text([re.compile(rf"scout in \S+ \({name}\) used the invite")])


def test_a_reply_is_direct_where_mail_wakes_and_is_not_offered_once_the_author_has_gone(shared, seat):
    party = Party(shared, wake=True)
    first = party.wakeable("scout")
    first.send(note("Which one?", "operator"))
    shared.client.change_wakes(party.run, paused=True)
    page = seat.visit(sign_in_link(shared.client), f"runs/{party.run}/threads")
    seat.press(button(page, "Reply"))
    expect(page.get_by_role("checkbox", name="Direct")).to_be_checked()
    seat.fill(page.get_by_role("textbox", name="Text"), "The first.")
    seat.press(button(page, "Send"))
    expect(page.get_by_role("dialog", name="Send this direct?")).to_contain_text("wakes are paused")
    seat.press(button(page, "Send direct"))
    expect(page.get_by_role("article", name="operator-1")).to_contain_text("direct")

    shared.client.revoke_agent(first.name)
    second = party.join("scout")
    second.send(note("I am new.", "operator"))
    old, new = (page.get_by_role("article", name=f"{each.name}-1") for each in (first, second))
    expect(new.locator("header > b")).to_have_text(f"scout ({second.name})")
    expect(old.locator("header > b")).to_have_text(f"scout ({first.name})")
    expect(button(old, "Reply")).to_have_count(0)
    seat.press(button(new, "Reply"))
    expect(page.get_by_role("checkbox", name="Direct")).not_to_be_checked()  # it has no adapter


def test_many_ranks_keep_their_lowest_and_an_observer_is_offered_no_action(shared, visit):
    party = Party(shared)
    rankers = [party.join(f"ranker{number}") for number in range(11)]
    claim = Draft("finding", {"claim": "It leaks.", "provenance": "computed"}, ["@all"])
    finding = party.join("author").send(claim).id
    for number, ranker in enumerate(rankers):
        rank = {"re": finding, "score": 0.1 if number < 3 else 0.9, "basis": "Tried it."}
        ranker.send(Draft("rank", rank, ["operator"]))
    page = visit(sign_in_link(shared.operator("watcher")), f"runs/{party.run}/findings")
    expect(page.locator(".ranks .number", has_text="0.10")).to_have_count(3)
    expect(page.locator(".ranks")).to_contain_text("3 more ranks")
    expect(page.locator("main").get_by_role("button", name=re.compile("Reply|Rank|Compose"))).to_have_count(0)
    page.get_by_role("link", name="Administration").click()
    sections = page.get_by_role("navigation", name="Administration").get_by_role("link")
    expect(sections.first).to_have_text("Peers")
    expect(sections.filter(has_text=re.compile("Users|Invites"))).to_have_count(0)
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def test_the_overview_has_rows_for_unread_mail_spent_wakes_and_a_lost_link(hub, run, visit, tmp_path):
    with far_node(hub, "far", tmp_path) as far:
        hub.client.launch(run, NewLaunch(far.name, ["true"], "remote", headless=True))
        far.unplug()
    done = hub.client.launch(run, NewLaunch("local", ["true"], "done", headless=True)).name
    hub.becomes(done, "exited")
    hub.client.send(note("More work.", done), run)
    with hub.database() as db, db:
        db.execute("UPDATE run SET budget = 0")
    page = visit(sign_in_link(hub.client), permissions=["clipboard-read", "clipboard-write"])
    rows = page.locator(".concerns li")
    expect(button(rows.filter(has_text="1 unread message, and has exited"), "Resume")).to_be_visible()
    expect(button(rows.filter(has_text="are used up"), "Add wakes")).to_be_visible()
    node = rows.filter(has_text=f"This cuts off remote in {run}")
    button(node, "Copy command").click()
    expect(page.get_by_role("status")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"runbus node login {far.name}"
    button(node, "Its agents").click()
    page.get_by_role("dialog").get_by_role("link", name="remote").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("heading", name="remote")).to_be_visible()
