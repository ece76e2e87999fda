"""The operator's client."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Optional, Union

from ..rules.batch import Keyed, Outcome, SendBatch
from ..rules.draft import Draft, request_key, without_paths
from ..rules.federation import Federation, NewPeer, NewPublicUrl, Switch
from ..rules.joining import Invite, NewInvite
from ..rules.link.checks import Check
from ..rules.mail import Message, Receipt, Sent
from ..rules.records import (
    AuditEntry,
    Digest,
    Event,
    Interrupted,
    Login,
    Node,
    Preview,
    Prompt,
    Run,
    Status,
    Token,
    Waited,
)
from ..rules.refusal import Refusal
from ..rules.rejections import Cleared
from ..rules.requests import (
    ChangeWakes,
    MoveAgent,
    NewLaunch,
    NewNode,
    NewRun,
    NewToken,
    NodeLogin,
    PromptAnswer,
    Regrant,
    ResumeAgent,
    SetRole,
    StopAgent,
)
from ..rules.retention import (
    Archive,
    Confirmed,
    Finish,
    Finished,
    FinishPlan,
    NewArchive,
    PullArchives,
    Pulled,
    RetiredHistory,
)
from ..rules.roster import Agent, AgentRecord
from ..rules.shapes import load
from ..rules.signins import SignIn
from ..rules.work.approvals import Approval, Decided, NewDecision
from ..rules.work.code import DEFAULT_CHECK_SECONDS, Branches, ChangeCommands, Repository
from ..rules.work.concerns import Concern, NewTarget, Target
from ..rules.work.usage import ChangeCaps, ModelUsage
from .channel import Unreachable
from .home import socket_path, state_dir
from .http import HttpChannel
from .mail import MailClient, polls, route

if TYPE_CHECKING:
    from ..rules.work.landings import Landing
    from .local_files import Progress
    from .repositories import AnyPath, PulledRefs

Prompter = Callable[[Prompt], Optional[str]]

_LONG_WORK = 24 * 3600


class Client(MailClient):
    """An operator's client. With no `url` it uses $RUNBUS_URL and $RUNBUS_TOKEN, or the owner's socket."""

    def __init__(self, url: Optional[str] = None, token: Optional[str] = None) -> None:
        if url is None:
            url, token = os.environ.get("RUNBUS_URL"), token or os.environ.get("RUNBUS_TOKEN")
        self.http = HttpChannel(url or socket_path(state_dir()), token)
        super().__init__(self.http)

    def status(self) -> Status:
        return load(Status, self._get("status"))

    def digest(self, run: Optional[str] = None, *, since: Optional[str] = None) -> Digest:
        """Return what needs a human, and each agent's state, last words and usage. `since` is ISO 8601."""
        return load(Digest, self._get("digest", run=run, since=since))

    def doctor(self) -> list[Check]:
        return load(list[Check], self._post("doctor"))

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

    def shutdown(self) -> None:
        self._post("shutdown")

    def audit(self) -> list[AuditEntry]:
        return load(list[AuditEntry], self._pages("id", "audit"))

    def last_event(self) -> int:
        return self._get("events", "last")["id"]

    def events(self, run: Optional[str] = None, *, after: Optional[int] = None) -> Iterator[Event]:
        """Yield every event after the one with id `after`, or from now. It outlasts controller restarts."""
        latest = self.last_event()
        after = latest if after is None else after
        while True:
            with suppress(Unreachable):
                for event in self.stream_events(after, run):
                    after = event.id
                    yield event
            time.sleep(0.5)

    def stream_events(self, after: int, run: Optional[str] = None) -> Iterator[Event]:
        """Yield events over one connection. Unlike `events`, it ends when the controller does."""
        return (load(Event, data) for data in self.http.stream(route("events", run=run, after=after)))

    def create_token(self, request: NewToken) -> Token:
        return load(Token, self._post("tokens", body=request))

    def sign_in(self) -> SignIn:
        """Make a single-use code for the web console."""
        return load(SignIn, self._post("signins"))

    def tokens(self) -> list[Token]:
        return load(list[Token], self._get("tokens"))

    def revoke_token(self, token: str) -> list[Token]:
        """Revoke a token by its id, or all of an operator's by name."""
        return load(list[Token], self.channel.call("DELETE", route("tokens", token)))

    def add_node(self, request: NewNode, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", body=request), ask)

    def login(self, node: str, request: Optional[NodeLogin] = None, ask: Optional[Prompter] = None) -> Node:
        return self._answer_prompts(self._post("nodes", node, "login", body=request or NodeLogin()), ask)

    def nodes(self) -> list[Node]:
        return load(list[Node], self._get("nodes"))

    def remove_node(self, node: str) -> Node:
        return load(Node, self.channel.call("DELETE", route("nodes", node)))

    def invite(self, request: Optional[NewInvite] = None) -> Invite:
        return load(Invite, self._post("invites", body=request or NewInvite()))

    def invites(self) -> list[Invite]:
        """List the invites that have not expired."""
        return load(list[Invite], self._get("invites"))

    def revoke_invite(self, invite: str) -> Invite:
        return load(Invite, self.channel.call("DELETE", route("invites", invite)))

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
            from .repositories import create_run

            commands = check, check_seconds, setup
            return create_run(self.http, request, os.fspath(repo), base, commands, copy, progress)
        if (base, check, setup, *copy) != ("HEAD", None, None):
            raise Refusal("invalid", "A base, a check, a set-up command and copied files need a repository.")
        return load(Run, self._post("runs", body=request))

    def branches(self, run: str, agent: Optional[str] = None, *, fresh: bool = False) -> Branches:
        """Return a run's branch and its agents'. With `fresh`, live agents' nodes are asked first."""
        return load(Branches, self._get("runs", run, "branches", agent=agent, fresh=fresh or None))

    def pull(self, run: str, repo: "AnyPath" = ".") -> "PulledRefs":
        """Fetch a run's branches and saved work into a clone, under `runbus/RUN/`."""
        from .operator_clone import open_clone
        from .repositories import pull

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
        from .pushing import check_unchecked, land
        from .repositories import supply

        check_unchecked(found := self.branches(run), unchecked)
        return land(self, found, supply(self.http, found, os.fspath(repo), ref, progress), unchecked)

    def diff(self, run: str, agent: Optional[str] = None, *, committed: bool = False) -> bytes:
        """Return a patch of an agent's work as last saved, or with no agent, of what has landed."""
        from .repositories import diff

        return diff(self.http, run, agent, committed)

    def copy_again(self, run: str, repo: "AnyPath" = ".") -> Repository:
        """Give the hub the present content of a run's copied files."""
        from .repositories import copy_again

        return copy_again(self.http, self.branches(run), os.fspath(repo))

    def change_commands(self, run: str, request: ChangeCommands) -> Repository:
        """Change a run's check, its time limit or its set-up command."""
        return load(Repository, self.http.call("PUT", route("runs", run, "commands"), request))

    def change_caps(self, run: str, request: ChangeCaps) -> Run:
        return load(Run, self._post("runs", run, "caps", body=request))

    def usage(self, run: str) -> list[ModelUsage]:
        """Return the tokens and estimated cost of each agent and model. `run` has the totals and caps."""
        return load(list[ModelUsage], self._get("runs", run, "usage"))

    def send_batch(self, run: str, messages: list[Keyed]) -> list[Outcome]:
        """Send up to 64 messages in one commit. Repeating it sends nothing twice."""
        return load(list[Outcome], self._post("runs", run, "batches", body=SendBatch(messages)))

    def change_wakes(
        self, run: str, *, add: int = 0, paused: Optional[bool] = None, by_default: Optional[bool] = None
    ) -> Run:
        return load(Run, self._post("runs", run, "wakes", body=ChangeWakes(add, paused, by_default)))

    def mark_read(self, through: int, run: Optional[str] = None) -> int:
        """Mark your unread mail as read, up to the `position` `through`. Returns how many."""
        return self._post("inbox", "read", through=through, run=run)["marked"]

    def preview(self, draft: Draft, run: str, *, key: Optional[str] = None) -> Preview:
        """Return what a direct send would store. Show it to the operator, then pass it to `confirm`."""
        key = request_key(key)
        direct = replace(without_paths(draft), mode="direct")
        return load(Preview, self.channel.call("POST", route("runs", run, "previews"), direct, key=key))

    def confirm(self, draft: Draft, preview: Preview, *, progress: "Optional[Progress]" = None) -> Sent:
        from .files import send_with_files

        direct = replace(draft, mode="direct")
        return send_with_files(
            self.http, direct, preview.run, preview.key, progress, confirmation=preview.confirmation
        )

    def runs(self) -> list[Run]:
        return load(list[Run], self._get("runs"))

    def run(self, run: str) -> Run:
        return load(Run, self._get("runs", run))

    def close_run(self, run: str) -> Run:
        return load(Run, self._post("runs", run, "close"))

    def launch(self, run: str, request: NewLaunch, *, key: Optional[str] = None) -> AgentRecord:
        key = request_key(key)
        return load(AgentRecord, self.channel.call("POST", route("runs", run, "agents"), request, key=key))

    def agent(self, agent: str, run: Optional[str] = None) -> AgentRecord:
        """Return an agent. Here and below, `agent` is a name, or a label that fits one agent (of `run`)."""
        return load(AgentRecord, self._get("agents", agent, run=run))

    def stop_agent(
        self, agent: str, run: Optional[str] = None, *, reject_waiting: bool = False
    ) -> AgentRecord:
        """Stop an agent. Return when it is `stopped`, or when something holds it at `stopping`."""
        return load(AgentRecord, self._post("agents", agent, "stop", body=StopAgent(reject_waiting), run=run))

    def park_agent(self, agent: str, run: Optional[str] = None) -> AgentRecord:
        """End an agent's processes until `resume_agent`. It is `parking` until its node confirms that."""
        return load(AgentRecord, self._post("agents", agent, "park", run=run))

    def resume_agent(
        self,
        agent: str,
        run: Optional[str] = None,
        *,
        env: Optional[dict[str, str]] = None,
        local_env: Optional[dict[str, str]] = None,
    ) -> AgentRecord:
        request = ResumeAgent(env or {}, local_env)
        return load(AgentRecord, self._post("agents", agent, "resume", body=request, run=run))

    def restart_agent(
        self,
        agent: str,
        run: Optional[str] = None,
        *,
        env: Optional[dict[str, str]] = None,
        local_env: Optional[dict[str, str]] = None,
    ) -> AgentRecord:
        request = ResumeAgent(env or {}, local_env)
        return load(AgentRecord, self._post("agents", agent, "restart", body=request, run=run))

    def regrant(self, agent: str, run: Optional[str] = None, *, seconds: Optional[int] = None) -> AgentRecord:
        return load(AgentRecord, self._post("agents", agent, "regrant", body=Regrant(seconds), run=run))

    def clear_rejects(self, agent: str, run: Optional[str] = None) -> Cleared:
        return load(Cleared, self._post("agents", agent, "clear-rejects", run=run))

    def continue_agent(self, agent: str, run: Optional[str] = None) -> AgentRecord:
        """Start a turn that tells the agent to go on, as after a failed turn."""
        return load(AgentRecord, self._post("agents", agent, "continue", run=run))

    def rebind(self, agent: str, run: Optional[str] = None) -> AgentRecord:
        return load(AgentRecord, self._post("agents", agent, "rebind", run=run))

    def interrupt(self, agent: str, run: Optional[str] = None) -> Interrupted:
        return load(Interrupted, self._post("agents", agent, "interrupt", run=run))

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

    def directory(self, matching: Optional[str] = None) -> list[Agent]:
        """List the agents of all runs that have not stopped or left."""
        return load(list[Agent], self._get("agents", q=matching))

    def set_role(self, agent: str, role: Literal["agent", "host"], run: Optional[str] = None) -> AgentRecord:
        return load(AgentRecord, self._post("agents", agent, "role", body=SetRole(role), run=run))

    def move_agent(self, agent: str, to: str, *, cancel_unread: bool = False) -> AgentRecord:
        return load(AgentRecord, self._post("agents", agent, "move", body=MoveAgent(to, cancel_unread)))

    def revoke_agent(self, agent: str, run: Optional[str] = None) -> AgentRecord:
        """End a joined agent's tokens, cancel its unread mail and take it out of its run."""
        return load(AgentRecord, self._post("agents", agent, "revoke", run=run))

    def logs(self, agent: str, run: Optional[str] = None, *, lines: int = 200) -> str:
        return self._get("agents", agent, "logs", run=run, lines=lines)["text"]

    def log(
        self,
        run: str,
        *,
        sender: Union[str, Sequence[str], None] = None,
        since: Optional[str] = None,
        tail: Optional[int] = None,
        after: int = 0,
    ) -> list[Message]:
        """Return the run's messages in order, or the last `tail`, and mark nothing. `since` is ISO 8601."""
        found = self._pages(
            "position", "runs", run, "messages", after=after, sender=sender, since=since, tail=tail
        )
        return load(list[Message], found[-tail:] if tail else found)

    def wait(
        self,
        run: str,
        *,
        sender: Union[str, Sequence[str], None] = None,
        type: Optional[str] = None,
        after: Optional[str] = None,
        exited: Optional[str] = None,
        timeout: Optional[float] = None,
    ) -> Waited:
        """Wait for the run's first message that fits, stored or to come, or for `exited` to exit."""
        for seconds in polls(timeout):
            path = route(
                "runs", run, "wait", sender=sender, type=type, after=after, exited=exited, wait=seconds
            )
            waited = load(Waited, self.channel.call("GET", path, wait=seconds))
            if waited.message or waited.exited:
                return waited
        raise Refusal(
            "timeout",
            f"It did not happen within {timeout:g} s.",
            f"Wait again, or see `runbus log --run {run}`.",
        )

    def federation(self) -> Federation:
        return load(Federation, self._get("federation"))

    def switch_federation(self, enabled: bool, *, allow_http: bool = False) -> Federation:
        return load(Federation, self.channel.call("PUT", route("federation"), Switch(enabled, allow_http)))

    def set_public_url(self, url: str, *, confirm: bool = False) -> Federation:
        return load(Federation, self._post("federation", "url", body=NewPublicUrl(url, confirm)))

    def add_peer(self, url: str) -> Federation:
        return load(Federation, self._post("peers", body=NewPeer(url)))

    def remove_peer(self, peer: str) -> Federation:
        """Remove a peer. Here and below, `peer` is a URL or a `host[:port]`."""
        return load(Federation, self.channel.call("DELETE", route("peers", peer=peer)))

    def check_peer(self, peer: str) -> list[Check]:
        return load(list[Check], self._post("peers", "check", peer=peer))

    def plan_finish(
        self,
        run: str,
        *,
        successor: Optional[str] = None,
        cancel_unread: bool = False,
        archive: Optional[str] = None,
    ) -> FinishPlan:
        """Return what `finish` would do, or refuse whatever it would refuse at the outset."""
        output, cancel = archive and os.path.abspath(archive), cancel_unread or None
        return load(
            FinishPlan,
            self._get("runs", run, "finish", successor=successor, cancel_unread=cancel, archive=output),
        )

    def finish(
        self,
        run: str,
        *,
        successor: Optional[str] = None,
        cancel_unread: bool = False,
        archive: Optional[str] = None,
        confirmation: Optional[str] = None,
    ) -> Finished:
        """Finish a run. With a plan's `confirmation`, it does no more than that plan."""
        request = Finish(True, successor, cancel_unread, archive and os.path.abspath(archive))
        done = self._post("runs", run, "finish", body=request, patience=_LONG_WORK, confirmation=confirmation)
        return load(Finished, done)

    def archive(self, run: str, output: str, *, skip_damaged: bool = False) -> Archive:
        request = NewArchive(run, os.path.abspath(output), True, skip_damaged)
        return load(Archive, self._post("archives", body=request, patience=_LONG_WORK))

    def archives(self) -> list[Archive]:
        return load(list[Archive], self._get("archives"))

    def archive_history(self) -> RetiredHistory:
        return load(RetiredHistory, self._post("history", "archive", patience=_LONG_WORK))

    def pull_archives(self, node: str, output: str) -> Pulled:
        request = PullArchives(os.path.abspath(output))
        return load(Pulled, self._post("nodes", node, "archives", "pull", body=request, patience=_LONG_WORK))

    def write_off_archives(self, node: str, reason: str) -> Node:
        return load(Node, self._post("nodes", node, "archives", "write-off", body=Confirmed(True, reason)))

    def lose_node(self, node: str, reason: str) -> Node:
        return load(Node, self._post("nodes", node, "lost", body=Confirmed(True, reason)))

    def write_off(self, delivery: int, reason: str) -> Receipt:
        return load(Receipt, self._post("deliveries", delivery, "write-off", body=Confirmed(True, reason)))

    def write_off_mail(self, agent: str, reason: str, run: Optional[str] = None) -> list[Receipt]:
        found = self._post("agents", agent, "write-off", "mail", body=Confirmed(True, reason), run=run)
        return load(list[Receipt], found)

    def write_off_spool(self, agent: str, reason: str, run: Optional[str] = None) -> AgentRecord:
        found = self._post("agents", agent, "write-off", "spool", body=Confirmed(True, reason), run=run)
        return load(AgentRecord, found)

    def _post(self, *parts: object, body: object = None, patience: float = 0, **query: object) -> Any:
        return self.channel.call("POST", route(*parts, **query), body, wait=patience)

    def _answer_prompts(self, step: Any, ask: Optional[Prompter]) -> Node:
        while True:
            login = load(Login, step)
            if login.node:
                return login.node
            try:
                answer = ask(login.prompt) if ask and login.prompt else None
            except BaseException:
                with suppress(Refusal):  # or the hub would hold the connection open for an answer
                    self._post("logins", login.id, body=PromptAnswer())
                raise
            step = self._post("logins", login.id, body=PromptAnswer(answer))
