"""A run's repository in the console."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link


def test_a_runs_page_shows_its_check_and_follows_its_branch(shared, visit, clone):
    run = shared.client.create_run("with-code", repo=clone.path, check="test <b>x</b>")
    page = visit(sign_in_link(shared.client), f"runs/{run.id}")
    panel = page.get_by_role("region", name="Repository")
    for text in ("project", clone.head[:12], "test <b>x</b>"):
        expect(panel).to_contain_text(text, timeout=30_000)
    newer = clone.commit({"app.py": "newer"})
    shared.client.push(run.id, clone.path, unchecked=True)
    expect(panel).to_contain_text(newer[:12], timeout=30_000)
