"""A run's landings in the console, and the notice of a task that has landed."""

from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.operations.tasks import TASK_ADD
from support.hub import note
from support.landers import Lander


def test_a_failed_landing_leads_to_its_output_and_a_done_task_reads_plainly(shared, clone, seat):
    check = "test ! -e bad || { echo '# <b>bad</b> is here'; exit 1; }"
    run = shared.client.create_run(f"landings-{int(seat.phone)}", repo=clone.path, check=check)
    ada = Lander(shared, run.id, "ada")
    task = shared.client.call(TASK_ADD, run=run.id, title="Fix *sums*").id
    assert ada("task", "claim").ok
    page = seat.visit(sign_in_link(shared.client), f"runs/{run.id}")
    tip = ada.repo.commit({"bad": ""})
    assert ada("task", "done", task, "Fixed.").json["error"]["code"] == "check-failed"
    panel = page.get_by_role("region", name="Landings")
    expect(panel).to_contain_text("The check exited with 1.", timeout=30_000)
    seat.press(panel.get_by_role("link", name="See the output"))
    expect(page.locator("pre")).to_have_text("# <b>bad</b> is here")
    # On a phone this link is where the last one was, so a quick tap would be ignored as a double tap.
    page.get_by_role("link", name=tip[:12]).dispatch_event("click")
    expect(page.get_by_role("region", name="bad")).to_contain_text("Added")

    def go(place):
        page.evaluate("place => { location.hash = place }", f"#/runs/{run.id}/{place}")

    go(f"tasks/{task}")
    facts = page.get_by_role("region", name=f"Task {task}")
    expect(facts).to_contain_text("Check failed")
    expect(facts.get_by_role("link", name="See the output")).to_be_visible()
    ada.repo.commit({"bad": None, "good": ""})
    assert ada("task", "done", task, "Fixed `add_two`.").ok
    expect(facts).to_contain_text("Done")
    expect(facts).not_to_contain_text("Check failed")

    stored = next(each for each in shared.texts(run.id) if "was done by" in each)
    copy = shared.client.send(note(stored, "operator"), run.id)
    go("threads")
    notice = page.get_by_role("article").filter(has_text=f"Task {task}: done")
    expect(notice).to_contain_text(f"was done by ada ({ada.name})")
    expect(notice.locator("blockquote code")).to_have_text("add_two")
    expect(notice).not_to_contain_text("testimony")
    expect(page.get_by_role("article", name=copy.id)).to_contain_text("<runbus>")
    seat.press(page.get_by_role("link", name=f"{task} Fix *sums*"))
    expect(facts).to_be_visible()
    seat.press(page.get_by_role("link", name="Team"))
    expect(panel).to_contain_text("Landed")
    shared.stop_launched(run.id)
