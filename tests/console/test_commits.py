"""A message's commits in the console, in real Chromium."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link


def test_commits_are_listed_as_text(api, visit, clone):
    api.use_repository(clone)
    ada = api.hub.puppet(api.run, workspace=str(clone.path))
    tip = clone.commit({"a": "1"}, "<b>Bold</b>")
    assert ada("send", "--to", "operator", "--commit", "HEAD", cwd=clone.path).ok
    page = visit(sign_in_link(api.operator), f"runs/{api.operator.run(api.run).id}/threads")
    expect(page.get_by_role("list", name="Commits").get_by_role("listitem")).to_have_text(
        [f"{tip[:12]}<b>Bold</b>"]
    )
