"""The operator's calls for concerns and notification targets."""

from ...rules.shapes import load
from ...rules.work.concerns import Concern, NewTarget, Target
from ..mail import route
from .calls import Calls


class ConcernCalls(Calls):
    def concerns(self) -> list[Concern]:
        return load(list[Concern], self._get("concerns"))

    def dismiss_concern(self, concern: int) -> Concern:
        return load(Concern, self._post("concerns", concern, "dismiss"))

    def add_target(self, request: NewTarget) -> Target:
        """Add a notification target."""
        return load(Target, self._post("notify", "targets", body=request))

    def targets(self) -> list[Target]:
        return load(list[Target], self._get("notify", "targets"))

    def remove_target(self, target: int) -> Target:
        return load(Target, self.channel.call("DELETE", route("notify", "targets", target)))

    def test_targets(self) -> list[Target]:
        """Send a test to every target. One that did not take it has a `failure`."""
        return load(list[Target], self._post("notify", "test"))
