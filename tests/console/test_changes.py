"""A run's changes in the console, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.repos import Clone

BEFORE = {"dos.txt": "a\r\nb\r\n", "old name": "same\n" * 9, "latin": b"caf\xe9\n"}
AFTER = {
    "app.py": "print('two')",
    "dos.txt": "a\r\nc\r\n",
    "old name": None,
    "<b>né</b>": "same\n" * 9,
    "logo.bin": b"\0\xff",
    "long": "".join(f"line {number}\n" for number in range(2000)),
}


def test_changes_are_shown_by_file_and_only_a_patch_that_applies_is_copied(api, seat, clone, tmp_path):
    clone.commit(BEFORE)
    run, other = api.use_repository(clone).id, clone.clone(tmp_path / "other")
    ada = api.hub.puppet(api.run, label="ada")
    checkout = Clone(api.operator.agent(ada.name).workspace)
    tip = checkout.commit(AFTER, "<b>Bold</b>")
    assert ada("send", "--to", "operator", "--commit", "HEAD", cwd=checkout.path).ok
    checkout.write({"latin": b"th\xe9\n"})
    permissions = ["clipboard-read", "clipboard-write"]
    page = seat.visit(sign_in_link(api.operator), f"runs/{run}/threads", permissions=permissions)
    notices = page.locator("#notices")

    def press(role, name):
        seat.press(page.get_by_role(role, name=name, exact=True))

    press("link", f"{tip[:12]} <b>Bold</b>")
    expect(page.get_by_role("region", name="One commit")).to_contain_text("5 files+2,002 −2")  # noqa: RUF001
    expect(page.get_by_role("region", name="<b>né</b>")).to_contain_text("old name → <b>né</b>Renamed")
    expect(page.get_by_role("region", name="app.py")).to_contain_text("print('two')")
    expect(page.locator(".changed").get_by_role("button", name="Copy")).to_have_count(5)
    press("button", "Copy the whole patch")
    expect(notices).to_contain_text("Copied the patch. It has carriage returns")
    (tmp_path / "copied").write_bytes((copied := page.evaluate("navigator.clipboard.readText()")).encode())
    other.git("apply", "--index", tmp_path / "copied")
    assert other.git("write-tree") == checkout.git("rev-parse", "HEAD^{tree}")
    press("link", "Show 2,000 changed lines")
    expect(page.get_by_role("region", name="long")).to_contain_text("line 1999")

    press("link", "ada")
    press("button", "Fetch latest")
    expect(page.get_by_role("region", name="latin")).to_contain_text("th\\xe9")
    expect(page.get_by_role("region", name="Not landed by ada")).to_contain_text("With uncommitted work")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press("button", "Copy the patch of latin")
    expect(notices).to_contain_text("Nothing was copied. The patch has bytes that are not UTF-8")
    assert page.evaluate("navigator.clipboard.readText()") == copied
    with page.expect_download() as started:
        press("button", "Download the patch of latin")
    other.git("apply", started.value.path())
    assert (other.path / "latin").read_bytes() == b"th\xe9\n"

    press("link", "The run's branch")
    expect(page.get_by_role("main")).to_contain_text("No file differs")
