"""Spawns: launches that an agent asks for from its run's templates, within its `may_launch`."""

from dataclasses import replace
from itertools import count

from ...rules.authority import Caller
from ...rules.draft import request_key
from ...rules.link.launches import Resolved
from ...rules.refusal import Refusal, quote
from ...rules.requests import NewLaunch
from ...rules.runtimes import adapter_for
from ...rules.shapes import check_text
from ...rules.text.phrases import being
from ...rules.text.wrapper import wrap_content
from ...rules.work.templates import MAX_PROMPT, NewSpawn, Spawned
from ..db.sql import Row, Session, Transaction
from ..mail import notices, wakes
from ..roster import identities, members, nodes
from ..runs import runs
from . import children, launches, templates


def create(tx: Transaction, caller: Caller, asked: NewSpawn) -> Spawned:
    """Record a spawn on the least loaded of its template's nodes. The node holds its variables' values."""
    parent = members.own(tx, caller)
    run, allowed = runs.by_id(tx, parent["run"]), launches.record_of(parent).may_launch
    _check_request(parent, allowed, asked)
    spawned = children.of_run(tx, run["id"])
    launch, resolved = _place(tx, run["id"], asked.template)
    _check_room(tx, run, caller.name, asked.template, spawned)
    prompt = _first_prompt(parent, asked.prompt) if asked.prompt else launch.task
    takes_prompt = (launch.adapter or adapter_for(launch.command)) != "generic"
    if prompt and takes_prompt:
        if not (run["wake"] or parent["may_wake"]):
            cause = "A first prompt starts a turn, and you may not wake agents in this run."
            raise Refusal("forbidden", cause, "Ask an operator to turn the run's wakes on.")
        wakes.demand(tx, run["id"], by_operator=False)
    launch = replace(
        launch,
        label=asked.label or _free_label(tx, run["id"], asked.template),
        lead=caller.name,
        task=prompt if takes_prompt else None,
        may_wake=launch.may_wake and bool(parent["may_wake"]),
        may_launch={name: min(n, allowed[name]) for name, n in launch.may_launch.items() if name in allowed},
    )
    name = launches.create(tx, caller, run["id"], request_key(None), launch, resolved, asked.template)
    if prompt and not takes_prompt:
        notices.send(tx, run["id"], name, "Your first prompt", prompt)
    return view(tx, name)


def view(db: Session, name: str) -> Spawned:
    member = members.find(db, name)
    return Spawned(name, member["label"], member["node"], member["state"])


def own_child(db: Session, caller: Caller, agent: str) -> str:
    """Return the name of an agent that the caller spawned, or refuse."""
    if (found := members.find(db, agent, caller.run))["spawned_by"] != caller.name:
        cause = f"You did not spawn {members.known_as(found)}."
        raise Refusal("forbidden", cause, "Send it mail, or ask an operator.")
    return found["name"]


def begin_stop(tx: Transaction, caller: Caller, agent: str) -> str:
    """Begin to stop an agent that the caller spawned, and return its name."""
    children.spare_notice(tx, name := own_child(tx, caller, agent))
    launches.begin_stop(tx, caller, name, reject_waiting=False)
    return name


def _check_request(parent: Row, allowed: dict[str, int], asked: NewSpawn) -> None:
    if not allowed.get(asked.template):
        names = ", ".join(name for name, most in allowed.items() if most)
        remedy = f"You may spawn: {names}." if names else "An operator gives that right, with `may_launch`."
        raise Refusal("forbidden", f"You may not spawn {quote(asked.template)}.", remedy)
    if parent["parking"] or parent["state"] == "stopping":
        raise Refusal("forbidden", "You are being stopped or parked, so you can spawn no agent.")
    check_text(prompt := asked.prompt or "", "The prompt")
    if len(prompt) > MAX_PROMPT:
        cause = f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT:,}."
        raise Refusal("too-large", cause, "Send the rest as mail.")


def _check_room(db: Session, run: Row, parent: str, template: str, spawned: list[Row]) -> None:
    """Refuse at a limit. An agent counts against its parent's number, and against that of each one above."""
    if run["capped"]:
        cause = "No agent can be spawned: the run is at its usage cap."
        raise Refusal("wakes-held", cause, f"An operator can raise it with `runbus run cap {run['name']}`.")
    if len(spawned) >= run["max_spawns"]:
        cause = f"The run has used all {run['max_spawns']:,} of its spawns."
        raise Refusal(
            "spawn-limit", cause, "An operator can raise `max_spawns` in the team file, and run `up`."
        )
    parents = {row["name"]: row["spawned_by"] for row in spawned}

    def line_of(name: str) -> list[str]:
        line = [name]
        while line[-1] in parents:
            line.append(parents[line[-1]])
        return line

    alive = [row for row in spawned if row["template"] == template and not children.has_ended(db, row)]
    lines = [line_of(row["spawned_by"]) for row in alive]
    for name in line_of(parent):
        most = launches.record_of(launches.find(db, name)).may_launch.get(template, 0)
        if sum(name in line for line in lines) >= most:
            who = "You" if name == parent else f"{members.describe(db, name)}, above you,"
            cause = f"{who} may have {most} of {template} alive, and that many are."
            raise Refusal("spawn-limit", cause, "Give the work to one of them, or stop one first.")


def _place(db: Session, run: str, template: str) -> tuple[NewLaunch, Resolved]:
    """Return the template's launch on the connected node that runs the fewest agents."""
    found = {node: it for (name, node), it in templates.stored(db, run).items() if name == template}
    if not found:
        cause = f"The run has no template {template}."
        raise Refusal("unknown-template", cause, "An operator can add it to the team file, and run `up`.")
    states = {each.name: each.state for each in nodes.every(db)}
    if not (up := [node for node in found if states.get(node) == "connected"]):
        down = ", ".join(
            f"{node} {being(states[node]) if node in states else 'was removed'}" for node in found
        )
        raise Refusal("node-down", f"No node of {template} is connected: {down}.", "Try again later.")
    return found[
        min(up, key=lambda node: sum(row["state"] != "exited" for row in launches.on_node(db, node)))
    ]


def _free_label(db: Session, run: str, template: str) -> str:
    """Return `TEMPLATE-N`, with the lowest N that the run has not used."""
    used = {row["label"] for row in members.rows_of_run(db, run)}
    labels = (f"{template[:70]}-{number}" for number in count(1))
    return next(label for label in labels if label not in used and not identities.find(db, label))


def _first_prompt(parent: Row, words: str) -> str:
    """Put a parent's words in the wrapper, after the hub's own.

    So they never begin a line, where a runtime looks for a flag, `/` or `!`. It reads `@` as naming a file.
    """
    wrapped = wrap_content({"text": words}, sender=parent["name"], label=parent["label"], sender_kind="agent")
    opening = f"Your lead, {parent['label'] or parent['name']}, spawned you for this work. Report to it."
    return f"{opening}\n{wrapped}".replace("@", "\\u0040")
