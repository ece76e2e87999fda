"""One session for all the tabs of a browser, and remembered devices, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.signins import NewSignIn
from support.waiting import until

TOKEN = "sessionStorage['runbus.token']"
STORED = "Object.values(localStorage).join()"


def new_tab(page, address):
    tab = page.context.new_page()
    tab.goto(address)
    return tab


def is_signed_out(page, why=None):
    expect(page.locator("h1")).to_have_text("Sign in from your terminal")
    expect(page.get_by_role("alert")).to_have_text([why] if why else [])


def test_one_sign_in_serves_every_tab_until_the_last_is_closed(api, visit):
    url, run = api.hub.url, api.operator.run(api.run)
    address = f"{url}/#/runs/{run.id}/tasks?state=done"
    early = visit(address)
    is_signed_out(early)
    linked = new_tab(early, sign_in_link(api.operator))
    for page in (linked, early):
        expect(page.locator("h1")).to_contain_text(run.name)
        assert page.url == address

    with early.context.expect_page() as opened:
        linked.locator(".sidebar").get_by_role("link", name="Inbox").click(modifiers=["Control"])
    expect(opened.value.locator("h1")).to_have_text("Inbox")
    for page in (early, linked):
        page.close()
    last = new_tab(opened.value, f"{url}/#/admin")
    expect(last.locator("h1")).to_have_text("Administration")
    assert "runbus_" not in last.evaluate(STORED) and last.context.cookies() == []

    blank = last.context.new_page()
    for page in (opened.value, last):
        page.close()
    blank.goto(url)
    is_signed_out(blank)


def test_a_new_sign_in_moves_every_tab_and_signing_out_ends_even_one_that_is_away(api, visit):
    url = api.hub.url
    first = visit(sign_in_link(api.operator))
    first.evaluate("window.kept = true")
    second = new_tab(first, sign_in_link(api.operator))
    expect(second.locator("h1")).to_have_text("Overview")
    token = second.evaluate(TOKEN)
    until(lambda: first.evaluate(TOKEN) == token)
    assert first.evaluate("window.kept")

    away = new_tab(first, sign_in_link(api.hub.operator("ada", "send")))
    for page in (away, first, second):
        expect(page.locator(".sidebar .person")).to_contain_text("ada")
    away.goto(f"{url}/health")

    # The invite keeps the token valid, so only the browser can end the tabs.
    token = first.evaluate(TOKEN)
    assert api.hub.http("POST", "/v1/invites", token=token)[0] == 201
    first.get_by_role("button", name="Sign out").click()
    first.get_by_role("dialog").get_by_role("button", name="Sign out").click()
    for page in (first, second):
        is_signed_out(page, "You are signed out.")
    away.go_back()
    is_signed_out(away)
    assert api.hub.http("GET", "/v1/me", token=token)[0] == 200


def test_a_device_is_remembered_until_it_is_revoked(api, seat):
    url, name = api.hub.url, f"<b>{'phone' if seat.phone else 'desk'}</b>"
    page = seat.visit(f"{url}/#/inbox")
    seat.press(page.get_by_text("Sign in with a token"))
    seat.fill(page.get_by_label("Token"), api.hub.token("bea", "approve"))
    seat.fill(page.get_by_label("Remember this device as"), name)
    seat.press(page.get_by_role("button", name="Sign in"))
    expect(page.locator("h1")).to_have_text("Inbox")

    device = page.context.new_page()
    page.close()
    device.goto(url)
    expect(device.locator("h1")).to_have_text("Overview")
    other = new_tab(device, f"{url}/#/inbox")
    expect(other.locator("h1")).to_have_text("Inbox")

    admin = seat.visit(sign_in_link(api.operator), "admin")
    row = admin.get_by_role("region", name="Remembered devices").get_by_role("row").filter(has_text=name)
    expect(row).to_contain_text("bea: approve")
    seat.press(row.get_by_role("button"))
    seat.press(admin.get_by_role("button", name="Revoke device"))
    expect(row).to_have_count(0)
    for tab in (device, other):
        is_signed_out(tab, "This device was revoked.")
        assert api.run not in tab.content() and "runbus_" not in tab.evaluate(STORED)


def test_a_plain_link_leaves_a_device_remembered_and_signing_out_does_not(api, visit):
    phone = visit(sign_in_link(api.operator, NewSignIn(["approve"], "tablet")))
    raised = new_tab(phone, sign_in_link(api.operator))
    for page in (raised, phone):
        expect(page.locator(".sidebar .person")).to_contain_text("admin")
    later = phone.context.new_page()
    for page in (raised, phone):
        page.close()
    later.goto(api.hub.url)
    expect(later.locator(".sidebar .person")).to_contain_text("approve")

    later.get_by_role("button", name="Sign out").click()
    later.get_by_role("dialog").get_by_role("button", name="Sign out").click()
    is_signed_out(later, "You are signed out.")
    assert "runbus_" not in later.evaluate(STORED)
    assert [bool(each.revoked) for each in api.operator.tokens() if each.device == "tablet"] == [True]


def test_signing_out_of_a_plain_link_also_ends_the_remembered_device(api, visit):
    phone = visit(sign_in_link(api.operator, NewSignIn(["approve"], "watch")))
    raised = new_tab(phone, sign_in_link(api.operator))
    expect(raised.locator(".sidebar .person")).to_contain_text("admin")
    tokens = raised.evaluate("[localStorage, sessionStorage].map((it) => it['runbus.token'])")
    assert [api.hub.http("GET", "/v1/me", token=each)[0] for each in {*tokens}] == [200, 200]
    raised.get_by_role("button", name="Sign out").click()
    raised.get_by_role("dialog").get_by_role("button", name="Sign out").click()
    is_signed_out(raised, "You are signed out.")
    assert [api.hub.http("GET", "/v1/me", token=each)[0] for each in tokens] == [401, 401]


def test_a_revoked_link_falls_back_to_the_device_says_so_and_keeps_what_was_typed(api, visit):
    phone = visit(sign_in_link(api.operator, NewSignIn(["approve"], "slate")))
    phone.goto(sign_in_link(api.operator))
    expect(phone.locator(".sidebar .person")).to_contain_text("admin")
    phone.goto(f"{api.hub.url}/#/runs/{api.run}")
    phone.get_by_role("button", name="Compose").click()
    phone.get_by_role("dialog").get_by_label("Text").fill("Half a thought")
    with api.hub.response("DELETE", "/v1/session", token=phone.evaluate(TOKEN)) as response:
        assert response.status == 204
    expect(phone.locator("#notices")).to_contain_text("revoked. This browser goes on with its other session")
    expect(phone.get_by_role("dialog", name="What you were typing")).to_contain_text("Half a thought")
    expect(phone.locator(".sidebar .person")).to_contain_text("approve")
    assert "thought" not in phone.evaluate("Object.values(sessionStorage).join()")


def test_a_link_is_used_even_if_another_address_follows_at_once(api, visit):
    page = visit(sign_in_link(api.operator))
    link = sign_in_link(api.hub.operator("cleo", "send"))
    page.evaluate("(link) => { location.href = link; location.hash = '#/inbox'; }", link)
    expect(page.locator(".sidebar .person")).to_contain_text("cleo")
    expect(page.locator("h1")).to_have_text("Inbox")
