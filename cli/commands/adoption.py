"""How `node adopt` shows its plan and its outcome."""

from ...rules.records import Adoption
from ...rules.text.wrapper import printable
from ..ui.output import say

_HEADINGS = {
    "planned": ("Adopting {} fences out the hub that had it, and recovers:", "It cannot recover:"),
    "adopted": ("Adopted {}. The hub that had it is fenced out. Recovered:", "Missing:"),
    "unneeded": ("{} has not diverged, so there is nothing to adopt.", "Still missing:"),
}


def show_adoption(it: Adoption) -> None:
    """Show an adoption. A plan goes to standard error, as the question that follows it does."""
    is_plan, (first, second) = it.step == "planned", _HEADINGS[it.step]
    recovered = it.recovered or ["nothing: the node holds no more than this hub"] * (it.step != "unneeded")
    lines = [first.format(it.node), *(f"  {each}" for each in recovered)]
    if it.missing:
        lines += [second, *(f"  {each}" for each in it.missing)]
    if it.in_use:
        lines.append(f"Another controller {'is' if is_plan else 'was'} connected to it. Stop that one.")
    for line in lines:
        say(printable(line), err=is_plan)
