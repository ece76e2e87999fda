"""An operator runs a real runtime from the console."""

import re
import shlex

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from support.browser import chromium
from support.model import Shell
from support.programs import need
from support.site import PATIENCE, Launched, mail_in
from support.waiting import until


def test_a_launch_a_direct_send_and_an_approval(site, model, tmp_path):
    need("tmux")
    runtime = site.runtime("claude")
    log = runtime.workspace / "log"
    log.touch()
    model.script = lambda turn: next((Shell(f"echo {it} | tee {log}") for _, it in mail_in(turn.fresh)), None)
    site.add_node("n1")
    (home := tmp_path / "browser").mkdir()

    with chromium(home) as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        form = page.get_by_role("dialog")

        def press(name):
            page.get_by_role("button", name=name, exact=True).last.click()

        def field(label):
            return form.get_by_label(re.compile(f"^{label}")).first

        page.goto(sign_in_link(site.client))
        page.get_by_role("navigation", name="Console").get_by_role("link", name=site.run).click()
        press("Launch agent")
        field("Command").fill(shlex.join(runtime.command))
        field("Node").select_option("n1")
        field("Label").fill("scout")
        field("Workspace").fill(str(runtime.workspace))
        page.get_by_text("More options").click()
        field("Environment").fill("\n".join(f"{name}={value}" for name, value in runtime.env.items()))
        press("Launch")
        (record,) = until(lambda: site.client.agents(site.run), PATIENCE)
        agent = Launched(site, record.name, runtime)
        agent.becomes(state="ready", presence="idle")

        press("Compose")
        field("scout").check()
        field("Text").fill("from-the-console")
        field("Direct").check()
        press("Send")
        press("Send direct")
        expect(form).to_have_count(0, timeout=PATIENCE * 1000)

        page.get_by_role("link", name="Overview").click()
        card = page.get_by_role("article").filter(has_text=f"echo from-the-console | tee {log}").first
        expect(card).to_be_visible(timeout=PATIENCE * 1000)
        assert log.read_text() == ""
        card.get_by_role("button", name="Allow once").click()
        agent.until(lambda: log.read_text() == "from-the-console\n")
        expect(card).to_contain_text("allowed by operator", timeout=PATIENCE * 1000)
