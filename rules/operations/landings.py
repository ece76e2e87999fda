"""Landing an agent's commits on its run's branch."""

from .declaration import Argument, Operation

LAND = Operation(
    "land",
    "Merge your commits into the run's branch, if its check passes.",
    (
        Argument("ref", "[REF]", "What to land; HEAD by default"),
        Argument("timeout", "--timeout SECONDS", "Stop waiting; the landing goes on", float, tool=False),
    ),
    handler="agent.landings.land",
    tool=True,
    advice="Commit first. If it is not done yet, call it again.",
    writes=True,
    needs="repository",
)
