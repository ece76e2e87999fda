"""A message's files in the console, in real Chromium."""

import random
from dataclasses import replace

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.hub import note

SVG = '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"><image href="/seen"/></svg>'
GIVE = """(target, [kind, names]) => {
    const data = new DataTransfer();
    for (const name of names) data.items.add(new File([name === "empty" ? "" : name], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    target.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def test_a_file_is_shown_by_what_its_bytes_are_and_is_never_run(api, seat, tmp_path):
    page = seat.visit(sign_in_link(api.operator))
    contents = {
        "drawing.png": SVG.encode(),
        "picture.txt": page.screenshot(clip={"x": 0, "y": 0, "width": 300, "height": 200}),
        "long.log": "€\n".encode() * 40_000,
        "data.txt": b"\xff\0",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    files = api.operator.attach(*(str(tmp_path / name) for name in contents))
    files.append(replace(files[0], name="../<b>x</b>.svg"))
    api.operator.send(note("Look.", "operator", attachments=files), api.run)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{api.hub.url}/#/runs/{api.operator.run(api.run).id}/threads")
    with page.expect_download() as started:
        seat.press(button(page, "Download ../<b>x</b>.svg"))
    assert started.value.suggested_filename == "_..__b_x__b_.svg"
    assert started.value.path().read_text() == SVG

    shown = (SVG, "300 × 200 pixels", "the first 128.0 KiB of 156.2 KiB", "neither UTF-8 text nor")  # noqa: RUF001
    for name, words in zip(contents, shown, strict=True):
        seat.press(button(page, f"Preview {name}"))
        expect(page.get_by_role("dialog")).to_contain_text(words)
        seat.press(button(page, "Done"))
    whole = [url.split("?")[0][-1] for url in asked if "/attachments/" in url and "/preview" not in url]
    assert whole == ["4", "1"] and not any("seen" in url for url in asked)


def test_files_are_attached_by_picker_drop_and_paste(api, stand_in, seat, tmp_path):
    stand_in("scout")
    content = random.Random(0).randbytes(2**21 + 1)
    (tmp_path / "large.bin").write_bytes(content)
    with (tmp_path / "huge.bin").open("wb") as huge:
        huge.truncate(2**28 + 1)
    page = seat.visit(sign_in_link(api.operator), f"runs/{api.operator.run(api.run).id}/threads")
    seat.press(button(page, "Compose"))
    form = page.get_by_role("dialog")
    seat.press(form.get_by_role("group", name="To").get_by_role("checkbox", name="scout"))
    seat.fill(text := form.get_by_label("Text", exact=True), "Here.")
    with page.expect_file_chooser() as chooser:
        seat.press(button(form, "Attach files"))
    chooser.value.set_files([tmp_path / "large.bin", tmp_path / "huge.bin"])
    text.evaluate(GIVE, ["paste", ["<i>pasted"]])
    form.evaluate(GIVE, ["drop", ["empty"]])
    expect(form).to_contain_text("The console attaches files of up to 256.0 MiB.")
    seat.press(button(form, "Send"))
    expect(form).to_contain_text("huge.bin is not attached, so nothing was sent.")
    seat.press(button(form, "Remove huge.bin"))
    page.keyboard.press("Escape")
    seat.press(button(page, "Compose"))
    expect(form.locator(".uploads bdi")).to_have_text(["large.bin", "<i>pasted", "empty"])
    form.evaluate(GIVE, ["drop", [f"file {number}" for number in range(14)]])
    expect(form).to_contain_text("at most 16 files. Not attached: file 13.")
    seat.press(form.get_by_role("checkbox", name="Direct"))
    seat.press(button(form, "Send"))
    expect(page.get_by_role("dialog", name="Send this direct?")).to_contain_text("large.bin2.0 MiB")
    seat.press(button(page, "Send direct"))
    expect(form).to_have_count(0)

    names = page.get_by_role("list", name="Files", exact=True).locator("bdi")
    expect(names).to_have_text(["large.bin", "<i>pasted", "empty", *(f"file {n}" for n in range(13))])
    with page.expect_download() as started:
        seat.press(button(page, "Download large.bin"))
    assert started.value.path().read_bytes() == content
