"""Formats an approval request, for `approvals` and the feed of `attach`."""

from ...rules.names import known_as
from ...rules.work.approvals import Approval
from .output import Paint, Part
from .words import relative


def headline(it: Approval) -> list[Part]:
    asks = "asks: " if it.questions else "asks to use: "
    return [Paint(known_as(it.agent, it.label, it.run), "bold"), f" {asks}", Paint(it.tool, "bold")]


def lines(it: Approval) -> list[list[Part]]:
    """Return the whole request, with the commands that answer it or what has become of it."""
    return [[Paint(it.id, "red"), "  ", *headline(it), Paint(f"  {relative(it.asked)}", "dim")], *body(it)]


def body(it: Approval, flags: str = "") -> list[list[Part]]:
    """Return the lines under the headline. `flags` are added to the commands."""
    asked = [it.detail] if it.detail else []
    is_in_detail = all(text in it.detail for each in it.questions for text in (each.text, *each.options))
    for number, question in enumerate([] if is_in_detail else it.questions, 1):
        asked += [f"{number}. {question.text}", *(f"   - {option}" for option in question.options)]
    # The bar marks the runtime's words, so that none of their lines can pass for the hub's.
    shown: list[list[Part]] = [
        [Paint("  | ", "dim"), line.replace("\t", "\\t")] for text in asked for line in text.split("\n")
    ]
    if it.state != "open" or it.decisions:
        shown.append(["  ", it.summary])
    if it.cut:
        shown.append(["  ", Paint("This is not all of it: it was too long to show whole.", "red")])
    if it.state == "open":
        approve = f"runbus approve {it.id}{flags}" + " --answer TEXT" * len(it.questions)
        first = f"runbus agent terminal {it.agent}{flags}" if it.cut else approve
        shown.append([Paint(f"  Run `{first}`, or `runbus deny {it.id}{flags}`.", "dim")])
    return shown
