"""digest."""

from collections import Counter
from dataclasses import replace

import click

from ....client import Client
from ....rules.records import Changes, Digest, RunDigest
from ....rules.roster import Agent
from ....rules.text import turns
from ....rules.text.phrases import counted, seconds_since, span
from ....rules.work.concerns import Concern
from ....rules.work.tasks import some, standing
from ....rules.work.usage import ModelUsage
from ...ui.agent_view import doing, no_turn
from ...ui.command import Command, examples, maybe_in_run
from ...ui.durations import since_time
from ...ui.output import Paint, Part, hint, passage, printed_json, say, table
from ...ui.usage_view import cost, show_totals
from ...ui.words import clock, presence, relative, shortened, state, tally

# The characters of last words that a page holds, and the fewest that one agent gets.
_WORDS_IN_ALL, _FEWEST_WORDS = 1500, 60
_LONGEST_LINE = 140
_FILES_NAMED = 5
# Agents that may need a look come first, and those that have gone come last.
_ORDER = {"approval": 0, "error": 1, "unreachable": 2, "gone": 4}


@click.command(cls=Command, epilog=examples("runbus digest --since 12h", "runbus digest --run audit"))
@maybe_in_run
@click.option(
    "--since", metavar="WHEN", help="Cover the time from a duration ago, such as 12h, or from a time."
)
def digest(run: str | None, since: str | None) -> None:
    """Show what needs a human, what went wrong, and each agent's state, last words, files and usage."""
    page = Client().digest(run, since=since_time(since))
    if printed_json(page):
        return
    _show_concerns(page.concerns)
    if page.unread:
        say(f"You have {counted(page.unread, 'unread message')}. See `runbus inbox`.")
    _show_incidents(page)
    agents = [it for part in page.runs for it in part.agents]
    length = max(_WORDS_IN_ALL // max(len(agents), 1), _FEWEST_WORDS)
    for part in page.runs:
        say()
        _show_run(part, page.since, length)
    if not page.runs:
        say("No run is open.")
    if any(len(_words(it)) > length for it in agents):
        hint("For an agent's last words in full: runbus agent show NAME")


def _show_concerns(concerns: list[Concern]) -> None:
    say(Paint(f"Needs a human ({len(concerns)})", "yellow") if concerns else "Nothing needs a human.")
    for it in concerns:
        say(
            "  ",
            Paint(it.kind, "bold"),
            Paint(f", began {relative(it.started)}" if it.started else "", "dim"),
        )
        passage(it.cause)
        if it.remedy:
            passage(it.remedy, "cyan")


def _show_incidents(page: Digest) -> None:
    if not page.incidents:
        return
    say()
    say(
        Paint("Went wrong, and is over", "bold"),
        f" (and {page.earlier_incidents:,} earlier)" * bool(page.earlier_incidents),
    )
    for it in page.incidents:
        lasted = (
            f" Over after {span(seconds_since(it.started) - seconds_since(it.ended))}." if it.ended else ""
        )
        say("  ", clock(it.started), f"  {shortened(it.text, _LONGEST_LINE)}", Paint(lasted, "dim"))


def _show_questions(part: RunDigest) -> None:
    called = _names(part)
    say()
    table(
        ["unanswered question", "asked", "from", "to", "text"],
        (
            [
                *(it.id, relative(it.ts), called.get(it.agent, it.agent)),
                ", ".join(called.get(name, name) for name in it.to),
                shortened(str(it.body.get("text", "")), _FEWEST_WORDS),
            ]
            for it in part.questions
        ),
        empty="",
    )


def _show_tasks(part: RunDigest) -> None:
    if part.tasks.counts:
        say(f"Tasks: {tally(Counter(part.tasks.counts))}")
    called = _names(part)
    for it in part.tasks.notable:
        named = replace(it, owner=it.owner and called.get(it.owner, it.owner))
        say(f"  {it.id} {standing(named)}: {shortened(it.title, _FEWEST_WORDS)}")
        if held := part.tasks.holds.get(it.id):
            passage(f"It holds {some(held)} until it is done. To put it back: `runbus task release {it.id}`.")


def _show_landings(part: RunDigest) -> None:
    if part.run.repository:
        say(f"Landings: {tally(part.landings) or 'none'}")
    called = _names(part)
    for it in part.refused:
        look = f"`runbus run landings {part.run.name} --show {it.id}`"
        say(f"  {called[it.asker]}'s last: ", state(it.state), f". See {look}.")


def _show_run(part: RunDigest, since: str | None, length: int) -> None:
    run = part.run
    agents = sorted(part.agents, key=lambda it: _ORDER.get(it.presence, 3))
    counts = tally(Counter(_state(it).text for it in agents)) or "no agents"
    say(Paint(f"Run {run.name}", "bold"), " (closed)" * (run.state != "open"), f": {counts}")
    _show_tasks(part)
    _show_landings(part)
    if not agents:
        return
    if since and part.usage:
        tokens = sum(it.tokens for it in part.usage)
        say(f"Since {clock(since).text}: {tokens:,} tokens. Estimated cost: {cost(part.usage)}.")
    show_totals(run)
    say()
    rows = (_row(it, [used for used in part.usage if used.agent == it.name], part) for it in agents)
    table(["agent", "state", "last turn", "tokens", "est. cost"], rows, empty="")
    if spoke := [it for it in agents if _words(it)]:
        say()
        table(
            ["agent", "last words"],
            ([_name(it, part), shortened(_words(it), length)] for it in spoke),
            empty="",
        )
    if changed := {it.agent: it for it in part.changes}:
        say()
        files = ([_name(it, part), _files(changed[it.name])] for it in agents if it.name in changed)
        table(["agent", "changed files, not landed"], files, empty="")
    if part.questions:
        _show_questions(part)
    if unseen := [
        _name(it, part) for it in agents if it.direct and it.state == "ready" and not it.turns_known
    ]:
        passage(
            f"The turns of {', '.join(unseen)} are unknown, so a failure would not show.", "yellow", indent=""
        )


def _files(changes: Changes) -> str:
    more = f", and {changes.count - _FILES_NAMED:,} more" if changes.count > _FILES_NAMED else ""
    return ", ".join(shortened(it, 60) for it in changes.files[:_FILES_NAMED]) + more


def _row(agent: Agent, used: list[ModelUsage], part: RunDigest) -> list[Part | None]:
    measured = agent.name not in part.run.usage.unmeasured
    tokens = f"{sum(it.tokens for it in used):,}" if measured else Paint("unknown", "dim")
    now = doing(agent) if _state(agent).text == "busy" else _state(agent)
    return [_name(agent, part), now, _last_turn(agent), tokens, cost(used) if used else None]


def _names(part: RunDigest) -> dict[str, str]:
    return {it.name: _name(it, part) for it in part.agents}


def _name(agent: Agent, part: RunDigest) -> str:
    """Return the agent's label, unless it has none or a stopped agent had the same."""
    unique = sum(it.label == agent.label for it in part.agents) == 1
    return agent.label if agent.label and unique else agent.name


def _state(agent: Agent) -> Paint:
    if agent.state == "exited" and agent.exit_code:
        return Paint(f"exited with {agent.exit_code}", "red")
    if agent.presence == "approval":
        return Paint("waiting for approval", "red")
    known = agent.shown_state == "ready" or agent.presence == "unreachable"
    return presence(agent.presence) if known else state(agent.shown_state)


def _last_turn(agent: Agent) -> str:
    if not (turn := agent.last_turn):
        return no_turn(agent)
    how = f"failed on {turns.cause(turn)}" if turn.outcome == "failed" else turn.outcome
    return f"{how} {relative(turn.ended)}"


def _words(agent: Agent) -> str:
    return (agent.last_turn and agent.last_turn.words) or ""
