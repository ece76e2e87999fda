"""Formatted mail in the console, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.hub import note
from support.waiting import until
from support.written import AFTER, REPORT, TRACEBACK, applied, real_diff


def test_mail_reads_as_it_was_meant_and_copies_exactly(shared, room, seat, tmp_path):
    text = f"{REPORT}\n{TRACEBACK}".replace("\n", "\r\n") + f"Try:\n{real_diff(tmp_path)}Thanks, <b>Ada</b>"
    sent = shared.client.send(note(text, "operator"), room)
    page = seat.visit(sign_in_link(shared.client), f"runs/{room}/threads/{sent.id}")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    mail = page.get_by_role("article", name=sent.id)

    expect(mail.get_by_role("cell")).to_have_text(["empty", "12 ms", "3 ms"])
    expect(mail).to_contain_text("__init__.py, see the issue (https://example.com/issues/7) and #123.")
    expect(mail.get_by_role("link", name="the issue")).to_have_attribute("rel", "noopener noreferrer")
    expect(mail).to_contain_text("4 passed, 1 failed \\u001b[2J")
    expect(mail).to_contain_text("Thanks, <b>Ada</b>")
    expect(mail).not_to_contain_text("\\u000d")

    def style(words, name):
        return mail.get_by_text(words).last.evaluate("(it, name) => getComputedStyle(it)[name]", name)

    assert all("monospace" in style(each, "fontFamily") for each in ("Traceback", "+- uno"))
    assert "monospace" not in style("Thanks", "fontFamily")
    assert len({style(each, "color") for each in ("4 passed", "1 failed", "return", "Thanks")}) == 4
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def copied(name):
        page.evaluate("navigator.clipboard.writeText('')")
        seat.press(mail.get_by_role("button", name=name))
        return until(lambda: page.evaluate("navigator.clipboard.readText()"))

    assert applied(tmp_path, copied("Copy this diff")) == AFTER
    assert copied("Copy the text") == text
    seat.press(mail.get_by_role("button", name="Raw"))
    expect(mail).to_contain_text("|---|--:|--:|\\u000d")
    seat.press(mail.get_by_role("button", name="Raw"))
    expect(mail.get_by_role("table")).to_be_visible()
