"""A message's files in the console, in real Chromium."""

from dataclasses import replace

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.hub import note


def test_a_file_is_listed_as_text_and_saved_without_being_run(api, visit, tmp_path):
    content = "<script>document.title = 'ran'</script>"
    (tmp_path / "page.html").write_text(content)
    (file,) = api.operator.attach(str(tmp_path / "page.html"))
    files = [file, replace(file, name="../<b>x</b>.svg")]
    api.operator.send(note("Look.", "operator", attachments=files), api.run)
    page = visit(sign_in_link(api.operator), f"runs/{api.operator.run(api.run).id}/threads")
    listed = page.get_by_role("list", name="Files").get_by_role("listitem")
    expect(listed).to_have_text(["page.html39 bytesDownload", "../<b>x</b>.svg39 bytesDownload"])
    with page.expect_download() as started:
        listed.last.get_by_role("button").click()
    assert started.value.suggested_filename == "_..__b_x__b_.svg"
    assert started.value.path().read_text() == content and page.title() != "ran"
