"""A phone's way in: the QR code, and the console over TLS, the hub's own and a real proxy's."""

import pytest
import zxingcpp
from playwright.sync_api import expect

from support.hub import Hub, note
from support.programs import need
from support.seat import PHONE
from support.sshd import free_port
from support.stand_in import StandIn
from support.tls import HOST, certify, tls_proxy
from support.waiting import until

UNKNOWN_CA = {"ignore_https_errors": True}  # Chromium does not know the tests' CA
_HALVES = {"█": (255, 255), "▀": (255, 0), "▄": (0, 255), " ": (0, 0)}


def scan(printed):
    """Decodes a QR code that is printed as white blocks on black."""
    lines = [line for line in printed.splitlines() if line.startswith(("█", "▀"))]
    rows = [
        bytes(_HALVES[cell][half] for cell in line for _ in range(4))
        for line in lines
        for half in (0, 0, 0, 0, 1, 1, 1, 1)
    ]
    image = memoryview(b"".join(rows)).cast("B", (len(rows), len(rows[0])))
    return zxingcpp.read_barcode(image).text


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    certify(folder := tmp_path_factory.mktemp("tls"))
    return folder


@pytest.fixture(scope="module")
def proxied(certificates):
    """A hub on loopback behind a proxy that ends TLS, as the manual sets one up, and its public port."""
    port = free_port()
    with (
        Hub(certificates / "hub", f"[server]\npublic_url = 'https://{HOST}:{port}'") as hub,
        tls_proxy(certificates, port, hub.url),
    ):
        yield hub, port


def test_a_scanned_code_seats_a_phone_that_answers_requests_until_it_is_revoked(proxied, visit, tmp_path):
    hub, port = proxied
    shown = hub.runbus("console", "--qr", "--remember", "phone", "--scope", "approve")
    link = scan(shown.out)
    assert link == shown.out.splitlines()[-1] and link.startswith(f"https://{HOST}:{port}/#signin=")
    first = visit(link, **PHONE, **UNKNOWN_CA)
    expect(first.locator("h1")).to_have_text("Overview")

    scout = StandIn(hub, run := hub.client.create_run("night").name, tmp_path / "scout", "scout")
    try:
        scout.ask("Bash", "make test")
        (asked,) = until(lambda: hub.client.approvals(run))
        page = first.context.new_page()
        first.close()
        with page.expect_response("**/v1/events") as stream:
            page.goto(f"https://{HOST}:{port}/#/approvals/{asked.id}")
        assert stream.value.ok  # a proxy that buffered the stream would hold its headers back
        page.get_by_role("button", name="Allow once").tap()
        assert until(lambda: scout.answers)[0].allow
    finally:
        scout.close()

    (device,) = (each for each in hub.client.tokens() if each.device)
    assert (device.device, device.scopes) == ("phone", ["approve"])
    heading, *rows = hub.runbus("token", "list").out.splitlines()
    assert "LAST USED" in heading
    assert [device.id, "operator", "phone", "approve"] in [row.split()[:4] for row in rows]
    assert hub.runbus("token", "revoke", device.id).status == 0
    expect(page.get_by_role("alert")).to_have_text("This device was revoked.")
    assert "make test" not in page.content()


def test_events_and_a_terminal_pass_through_the_proxy(proxied, visit):
    need("tmux")
    hub, port = proxied
    agent = hub.puppet(run := hub.client.create_run("day").id, headless=False).name
    page = visit(hub.runbus("console", "--json").ok["url"], **UNKNOWN_CA)
    page.evaluate("""async () => {
        const { request } = await import("./console/core/api.js");
        window.events = (await request("GET", "v1/events")).body.pipeThrough(new TextDecoderStream());
    }""")
    sent = hub.client.send(note("through", agent), run)
    page.evaluate("async (id) => { for await (const it of events) if (it.includes(id)) return }", sent.id)

    page.goto(f"https://{HOST}:{port}/#/runs/{run}/agents/{agent}")
    screen = page.get_by_role("region", name="Terminal").get_by_role("group", name="Screen")
    expect(screen).to_contain_text("on-screen")
    screen.click()
    page.keyboard.type("knock")
    expect(screen).to_contain_text("knock")


def test_a_code_asked_for_through_a_forwarded_port_leads_to_the_public_url(proxied):
    hub, port = proxied
    env = {"RUNBUS_URL": hub.url, "RUNBUS_TOKEN": hub.token("bea")}
    assert scan(hub.runbus("console", "--qr", env=env).out).startswith(f"https://{HOST}:{port}/#signin=")
    assert "UTF-8" in hub.runbus("console", "--qr", env={"PYTHONIOENCODING": "ascii"}).err


def test_the_console_works_over_the_hubs_own_tls_but_a_code_needs_a_public_url(certificates, visit, tmp_path):
    tls = f"[server]\ntls_cert = '{certificates}/cert.pem'\ntls_key = '{certificates}/key.pem'"
    with Hub(tmp_path, tls) as hub:
        assert hub.runbus("console", "--qr", "--json").code == "no-public-url"
        link = hub.runbus("console", "--json").ok["url"].replace("127.0.0.1", HOST)
        page = visit(link, **UNKNOWN_CA)
        expect(page.locator("h1")).to_have_text("Overview")
        hub.client.create_run("over-tls")
        expect(page.locator(".sidebar")).to_contain_text("over-tls")


def test_a_hub_on_loopback_shows_no_code_and_says_what_to_do(shared):
    refused = shared.runbus("console", "--qr")
    assert refused.status and not refused.out
    assert shared.url in refused.err and "--public-url" in refused.err
