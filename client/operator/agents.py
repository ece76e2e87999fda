"""The operator's calls for launching and managing agents."""

from typing import Literal, Optional

from ...rules.draft import request_key
from ...rules.records import (
    Interrupted,
)
from ...rules.requests import (
    MoveAgent,
    NewLaunch,
    Regrant,
    ResumeAgent,
    SetRole,
    StopAgent,
)
from ...rules.roster import Agent, AgentRecord, Cleared
from ...rules.shapes import load
from ..mail import route
from .calls import Calls


class AgentCalls(Calls):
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
