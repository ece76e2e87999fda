"""The operator's calls for runs, with their caps, wakes and repositories."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Optional

from ...rules.records import (
    Run,
)
from ...rules.refusal import Refusal
from ...rules.requests import (
    ChangeWakes,
    NewRun,
)
from ...rules.shapes import load
from ...rules.work.code import DEFAULT_CHECK_SECONDS, Branches, ChangeCommands, Repository
from ...rules.work.usage import ChangeCaps, ModelUsage
from ..mail import route
from .calls import Calls

if TYPE_CHECKING:
    from ...rules.work.landings import Landing
    from ..local_files import Progress
    from ..repositories import AnyPath, PulledRefs


class RunCalls(Calls):
    def create_run(
        self,
        name: str,
        *,
        wake: bool = False,
        max_tokens: Optional[int] = None,
        max_cost: Optional[float] = None,
        repo: Optional["AnyPath"] = None,
        base: str = "HEAD",
        check: Optional[str] = None,
        check_seconds: int = DEFAULT_CHECK_SECONDS,
        setup: Optional[str] = None,
        copy: Sequence["AnyPath"] = (),
        progress: Optional["Progress"] = None,
    ) -> Run:
        """Open a run. With `repo`, the path of a clone, its branch starts at that clone's commit `base`."""
        request = NewRun(name, wake, max_tokens, max_cost)
        if repo is not None:
            from ..repositories import create_run

            commands = check, check_seconds, setup
            return create_run(self.http, request, os.fspath(repo), base, commands, copy, progress)
        if (base, check, setup, *copy) != ("HEAD", None, None):
            raise Refusal("invalid", "A base, a check, a set-up command and copied files need a repository.")
        return load(Run, self._post("runs", body=request))

    def runs(
        self,
        *,
        state: Optional[str] = None,
        name: Optional[str] = None,
        before: Optional[str] = None,
        since: Optional[str] = None,
    ) -> list[Run]:
        """Return the runs that fit. `name` may hold * and ?. `before` and `since` are ISO 8601."""
        return load(list[Run], self._get("runs", state=state, name=name, before=before, since=since))

    def run(self, run: str) -> Run:
        return load(Run, self._get("runs", run))

    def close_run(self, run: str) -> Run:
        return load(Run, self._post("runs", run, "close"))

    def change_caps(self, run: str, request: ChangeCaps) -> Run:
        return load(Run, self._post("runs", run, "caps", body=request))

    def usage(self, run: str) -> list[ModelUsage]:
        """Return the tokens and estimated cost of each agent and model. `run` has the totals and caps."""
        return load(list[ModelUsage], self._get("runs", run, "usage"))

    def change_wakes(
        self, run: str, *, add: int = 0, paused: Optional[bool] = None, by_default: Optional[bool] = None
    ) -> Run:
        return load(Run, self._post("runs", run, "wakes", body=ChangeWakes(add, paused, by_default)))

    def branches(self, run: str, agent: Optional[str] = None, *, fresh: bool = False) -> Branches:
        """Return a run's branch and its agents'. With `fresh`, live agents' nodes are asked first."""
        return load(Branches, self._get("runs", run, "branches", agent=agent, fresh=fresh or None))

    def pull(self, run: str, repo: "AnyPath" = ".") -> "PulledRefs":
        """Fetch a run's branches and saved work into a clone, under `runbus/RUN/`."""
        from ..operator_clone import open_clone
        from ..repositories import pull

        return pull(self.http, open_clone(os.fspath(repo)), self.branches(run, fresh=True))

    def push(
        self,
        run: str,
        repo: "AnyPath" = ".",
        ref: str = "HEAD",
        *,
        unchecked: bool = False,
        progress: Optional["Progress"] = None,
    ) -> "Landing":
        """Land a clone's commit on the run's branch, and wait. A run with a check needs `unchecked`."""
        from ..pushing import check_unchecked, land
        from ..repositories import supply

        check_unchecked(found := self.branches(run), unchecked)
        return land(self, found, supply(self.http, found, os.fspath(repo), ref, progress), unchecked)

    def diff(self, run: str, agent: Optional[str] = None, *, committed: bool = False) -> bytes:
        """Return a patch of an agent's work as last saved, or with no agent, of what has landed."""
        from ..repositories import diff

        return diff(self.http, run, agent, committed)

    def copy_again(self, run: str, repo: "AnyPath" = ".") -> Repository:
        """Give the hub the present content of a run's copied files."""
        from ..repositories import copy_again

        return copy_again(self.http, self.branches(run), os.fspath(repo))

    def change_commands(self, run: str, request: ChangeCommands) -> Repository:
        """Change a run's check, its time limit or its set-up command."""
        return load(Repository, self.http.call("PUT", route("runs", run, "commands"), request))
