"""A run's team, usage and digest in the console, and the notification targets."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.signins import NewSignIn
from runbus.rules.work.concerns import NewTarget
from support.busy_team import busy_team
from support.party import Party
from support.seat import PHONE
from support.stand_in import StandIn
from support.waiting import until


@pytest.fixture(scope="module")
def team(_lasting_hub, tmp_path_factory):
    with busy_team(_lasting_hub, tmp_path_factory.mktemp("team")) as made:
        yield made


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_runs_first_page_says_who_does_what_and_gets_a_stuck_agent_going(shared, team, seat):
    fuzzer = team.agents["fuzzer"]
    fuzzer.fail("rate-limit", "429 again")
    page = seat.visit(sign_in_link(shared.client), f"runs/{team.run.name}")
    rows = page.locator(".team > li")
    expect(rows.first).to_contain_text(
        re.compile("fuzzer.*Error.*Fuzz the lexer.*It has stopped.*rate limit.*429 again")
    )
    parser = re.compile(r"Working.*Parse expressions.*41 of 44 tests pass.*\$11\.52.*1 file not landed")
    expect(rows.filter(has_text="Unary minus")).to_contain_text(parser)
    expect(page.get_by_role("article")).to_contain_text("pip install wcwidth")
    expect(region(page, "Tasks")).to_contain_text("2 of 8 done")
    expect(region(page, "Estimated cost")).to_contain_text("$32.77 of a $60.00 cap")
    expect(region(page, "Landings")).to_contain_text(re.compile("reporter.*Check failed.*lexer.*Landed"))

    heard = len(fuzzer.heard)
    seat.press(rows.first.get_by_role("button", name="Continue"))
    until(lambda: fuzzer.heard[heard:])
    fuzzer.finish("Back at **work**.")
    expect(rows.filter(has_text="Fuzz the lexer")).to_contain_text("Back at work.")
    expect(region(page, "Agents")).to_contain_text("5 in the run, 1 needs you")

    party = Party(shared)
    page.goto(f"{shared.url}/#/runs/{party.run}")
    expect(region(page, "Team")).to_contain_text("No agents yet")
    expect(region(page, "Estimated cost")).to_contain_text("None reported")
    expect(page.get_by_role("article")).to_have_count(0)
    party.join("newcomer")
    expect(region(page, "Team")).to_contain_text("newcomer")


def test_a_small_phone_starts_with_the_mail_and_is_told_what_its_scope_lacks(shared, team, visit):
    team.agents["fuzzer"].fail("rate-limit", "429 again")
    small = PHONE | {"viewport": {"width": 375, "height": 667}}
    page = visit(sign_in_link(shared.client, NewSignIn(["approve"])), f"runs/{team.run.name}", **small)
    expect(page.locator(".team > li").first).to_contain_text("This session lacks the scope to do that.")

    page = visit(sign_in_link(shared.client), f"runs/{team.run.name}/threads", **small)
    assert page.locator(".thread").first.bounding_box()["y"] < 667 * 0.45


def test_usage_is_drawn_by_agent_against_the_cap_and_is_also_a_table(shared, team, seat):
    page = seat.visit(sign_in_link(shared.client), f"runs/{team.run.id}")
    seat.press(page.get_by_role("link", name="Usage", exact=True))
    chart = region(page, "Over time")
    expect(chart.get_by_role("img")).to_have_accessible_name(re.compile(r"\$32\.77 in all, cap \$60\.00"))
    plot, cap = chart.locator("svg").bounding_box(), chart.locator(".cap").bounding_box()
    bottom, bar = plot["y"] + plot["height"], chart.locator("svg g").last.bounding_box()
    assert bar["height"] / (bottom - cap["y"] - cap["height"]) == pytest.approx(32.77 / 60, abs=0.02)
    seat.press(chart.get_by_text("As a table", exact=True))
    expect(chart.get_by_role("row").first).to_contain_text("In allparserlexer")
    expect(chart.get_by_role("row").last).to_contain_text("$32.77$11.52$7.38")
    seat.press(chart.get_by_role("link", name="Tokens"))
    expect(chart.get_by_role("img")).to_have_accessible_name(re.compile(r"17\.1M in all\."))
    seat.press(chart.get_by_role("link", name="72 min"))
    expect(chart.locator("svg g")).to_have_count(72)


def test_an_unknown_cost_is_not_drawn_as_zero_and_a_cap_is_lifted(shared, room, seat, tmp_path):
    with closing(StandIn(shared, room, tmp_path / "lead", "lead")) as lead:
        lead.use("<b>home-made</b>", 10, 5)
        lead.settle()
        page = seat.visit(sign_in_link(shared.client), f"runs/{room}/usage?measure=cost")
        chart, tile = region(page, "Over time"), region(page, "Estimated cost")
        expect(chart).to_contain_text("The cost is unknown")
        expect(region(page, "By agent and model")).to_contain_text(re.compile("<b>home-made</b>.*unknown"))
        expect(page.get_by_role("main")).not_to_contain_text("$0")
        lead.use("claude-sonnet-4-5", 1_200_000, 34_000, cost=4.2)
        lead.settle()
    for cap in ("4", ""):
        seat.press(tile.get_by_role("button", name="Caps"))
        seat.fill(page.get_by_role("dialog").get_by_label("Estimated cost"), cap)
        seat.press(page.get_by_role("button", name="Set caps"))
        expect(tile).to_contain_text(re.compile(r"At its cap.*\$4\.20\+" if cap else "with no cap"))
    expect(chart).to_contain_text(re.compile(r"lead\$4\.20\+More, at an unknown price"))
    expect(chart.locator("svg g").last.locator("rect.unknown")).to_have_count(1)


def test_the_digest_covers_the_hub_or_a_run_since_a_time(shared, team, seat):
    page = seat.visit(sign_in_link(shared.client))
    seat.press(seat.menu(page, "Digest"))
    run = region(page, f"Run {team.run.name}")
    for text in ("$32.77", "Unary minus is next", "query/parser.py", "Does a tab count", "claimed by parser"):
        expect(run).to_contain_text(text)
    expect(run).to_contain_text("Check failed: 1, Landed: 2The last of reporter: Check failed")
    expect(region(page, "Needs you")).to_contain_text("reporter in")

    page.goto(f"{shared.url}/#/runs/{team.run.id}/digest")
    expect(page.locator(".digest")).to_have_count(1)
    seat.press(page.get_by_role("link", name="Last hour"))
    expect(run).to_contain_text(re.compile(r"In this period[^$]*\$\d\.\d\dIn all"))
    seat.reach(page.get_by_label("Since"))
    page.get_by_label("Since").fill("2999-01-01T00:00")
    seat.press(page.get_by_role("button", name="Show"))
    expect(run).not_to_contain_text("In this period")
    expect(page.get_by_label("Since")).to_have_value("2999-01-01T00:00")


def test_notification_targets_are_listed_without_their_secrets(shared, seat):
    target = shared.client.add_target(NewTarget(command=["true", "hunter2"])).id
    page = seat.visit(sign_in_link(shared.client), "admin")
    seat.press(page.get_by_role("link", name="Notifications"))
    expect(region(page, "Notification targets")).to_contain_text(f"truecommand {target}")
    assert "hunter2" not in page.content()
    assert shared.runbus("notify", "remove", str(target)).status == 0
