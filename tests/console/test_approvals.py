"""Approval requests in the console, in real Chromium at a phone's width."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.link.reports import Question
from support.waiting import until

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_a_notifications_link_leads_through_signing_in_to_the_answer(api, stand_in, visit):
    scout = stand_in("scout")
    scout.ask("Bash", "<img src=x>rm\u200b -r \u202ebuild\n" + "x" * 300)
    (asked,) = until(lambda: api.operator.approvals(api.run))
    link = f"{api.hub.url}/#/approvals/{asked.id}"

    tab = visit(link, **PHONE).context.new_page()
    tab.goto(sign_in_link(api.hub.operator("watcher")))
    expect(tab.get_by_role("article")).to_contain_text("Answering takes the approve scope.")

    page = visit(link, **PHONE)
    page.get_by_text("Sign in with a token").click()
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.locator(".problem")).to_contain_text("does not know this token")
    page.get_by_label("Token").fill(api.hub.token("phone", "approve"))
    page.get_by_label("Remember this device as").fill("my phone")
    press(page, "Sign in")
    expect(page.get_by_role("article")).to_be_visible()

    page = page.context.new_page()
    page.goto(link)
    assert page.locator("pre").text_content() == "<img src=x>rm\\u200b -r \\u202ebuild\n" + "x" * 300
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    press(page, "Allow once")
    expect(page.get_by_role("article")).to_contain_text("allowed by phone, and the runtime took that answer")
    assert [each.allow for each in scout.answers] == [True]


def test_the_overviews_cards_are_answered_in_place_and_a_second_click_does_nothing(api, stand_in, visit):
    scout, page = stand_in("scout"), visit(sign_in_link(api.operator), **PHONE)
    scout.ask("Bash", "first")
    scout.ask("Bash", "second")
    scout.ask("Ask", "", [Question("Which database?", ["Postgres", "SQLite"]), Question("Why?")])
    scout.ask("Write", "long " * 100_000)
    cards = page.get_by_role("article")
    expect(cards).to_have_count(4)
    first, second, questions, cut = (cards.filter(has_text=it) for it in ("first", "second", "Why?", "Write"))
    expect(cut.get_by_role("button")).to_have_count(0)

    first.get_by_role("button", name="Allow once").dblclick()
    expect(first).to_contain_text("the runtime took that answer")
    press(second, "Deny")
    page.get_by_label("Reason").fill("Not tonight.")
    press(page, "Deny request")
    questions.get_by_role("radio", name="SQLite").check()
    questions.get_by_role("textbox", name="Why?").fill("It is small.")
    press(questions, "Answer")
    expect(questions).to_contain_text("answered by operator")
    assert [(it.allow, it.reason, it.answers) for it in scout.answers] == [
        (True, None, []),
        (False, "Not tonight.", []),
        (True, None, ["SQLite", "It is small."]),
    ]

    cut.get_by_role("link", name="Read all of it").click()
    expect(cards.get_by_role("button")).to_have_text(["Deny"])
    cut.get_by_role("link", name="scout").click()
    press(page, "Interrupt")
    expect(page.get_by_role("status")).to_contain_text("Interrupted the turn of")
    expect(cards).to_have_count(0)


def test_a_card_shows_exactly_what_is_asked_and_sends_exactly_what_is_chosen(api, stand_in, seat):
    scout, option = stand_in("scout"), "Both,\nin\u200b turn"
    scout.ask("Bash", "-rm\u00a0a \\u200b\r")
    scout.ask("Edit", 'file_path: "a.py"\n keep\n-**old**\n+\x1b[31mnew')
    scout.ask("Ask", "", [Question("Which?", ["Postgres", option]), Question("Where?", ["Here", "There"])])
    page = seat.visit(sign_in_link(api.operator))
    command, edit, asked = (page.get_by_role("article").filter(has_text=it) for it in ("Bash", "Edit", "Ask"))
    asked = asked.filter(has_text="Which?")
    expect(command.locator("mark")).to_have_text(["\\u00a0", "\\u000d"])
    expect(command).to_contain_text("It has control or invisible characters.")
    expect(command.locator("del")).to_have_count(0)
    expect(edit.locator("del, ins")).to_have_text(["-**old**", "+\\u001b[31mnew"])
    assert edit.locator("pre").text_content() == 'file_path: "a.py"\n keep\n-**old**\n+\\u001b[31mnew'

    seat.fill(asked.get_by_role("textbox", name="Which?"), "Neither")
    asked.get_by_role("radio", name="Both").check()
    expect(asked.get_by_role("textbox", name="Which?")).to_have_value("")
    seat.press(asked.get_by_role("radio", name="Here", exact=True))
    seat.fill(asked.get_by_role("textbox", name="Where?"), "At home")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    seat.press(asked.get_by_role("button", name="Answer"))
    expect(asked).to_contain_text("answered by operator")
    expect(asked.get_by_role("radio", name="Both")).to_be_checked()
    assert [it.answers for it in scout.answers] == [[option, "At home"]]
