"""The operator's calls for approval requests."""

from collections.abc import Sequence
from typing import Optional

from ...rules.draft import request_key
from ...rules.shapes import load
from ...rules.work.approvals import Approval, Decided, NewDecision
from ..mail import route
from .calls import Calls


class ApprovalCalls(Calls):
    def approvals(self, run: Optional[str] = None) -> list[Approval]:
        """List the open approval requests, oldest first."""
        return load(list[Approval], self._get("approvals", run=run))

    def approval(self, request: str, run: Optional[str] = None) -> Approval:
        return load(Approval, self._get("approvals", request, run=run))

    def approve(
        self,
        request: str,
        run: Optional[str] = None,
        *,
        answers: Sequence[str] = (),
        key: Optional[str] = None,
    ) -> Decided:
        """Allow a request once, or answer its questions. The result says whether the runtime took that."""
        return self._decide(request, run, NewDecision(True, None, list(answers)), key)

    def deny(
        self,
        request: str,
        run: Optional[str] = None,
        *,
        reason: Optional[str] = None,
        key: Optional[str] = None,
    ) -> Decided:
        return self._decide(request, run, NewDecision(False, reason), key)

    def _decide(self, request: str, run: Optional[str], new: NewDecision, key: Optional[str]) -> Decided:
        path = route("approvals", request, "answer", run=run)
        return load(Decided, self.channel.call("POST", path, new, key=request_key(key)))
