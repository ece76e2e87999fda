"""Starts an ACP agent under the host in host.py, and passes the bridge's calls to that host by a socket."""

import json
import os
import socket
from typing import Any, Optional

from ....rules.link.reports import Answer, Report
from ....rules.refusal import Refusal
from ....rules.shapes import encode, load
from ...launch.shim import python_command
from ..adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext, StartPlan, received_folder
from ..flags import Flags
from ..probes import HelpText


def host_socket(context: StartContext) -> str:
    return f"{context.folder}/acp.sock"


class Acp:
    def __init__(self, context: StartContext, env: dict[str, str]) -> None:
        self._context, self._env = context, env
        self._reports: list[Report] = []
        self._last = self._handed_over = 0  # by the host's numbering of its reports

    def plan(self) -> StartPlan:
        context, flags = self._context, Flags(self._context.record.command)
        if os.path.basename(flags.program).startswith("gemini"):
            if not flags.has("--acp", "--experimental-acp"):
                if lack := HelpText(context.record, self._env).lacking("--acp"):
                    prompt = [f"--prompt-interactive={context.first_prompt}"] if context.first_prompt else []
                    return StartPlan(flags.command(*prompt), inbox_only=lack)
                flags.words.append("--acp")
            flags.words.append(f"--include-directories={received_folder(self._env)}")
            if context.record.allow_bus_tools:
                flags.words.append(f"--allowed-tools=mcp_{SERVER}_*")
        config = context.write("acp.json", encode({"context": context, "command": flags.command()}))
        return StartPlan(python_command("node.adapters.acp.host", config), needs_terminal=False)

    def look(self) -> Optional[RuntimeStatus]:
        """Also fetch the host's reports. It keeps them until the look after the bridge has stored them."""
        status, self._last, reports = self._ask("look", self._handed_over)
        self._reports = load(list[Report], reports)
        return RuntimeStatus(*status) if status else None

    def submit(self, submission: RuntimeInput) -> None:
        if not self._ask("submit", submission):
            raise Refusal("runtime", "The ACP agent has no such session.")

    def proves(self, submission: RuntimeInput) -> bool:
        return self._ask("proves", submission)

    def reports(self) -> list[Report]:
        reports, self._reports, self._handed_over = self._reports, [], self._last
        return reports

    def answer(self, answer: Answer) -> bool:
        taken = self._ask("answer", answer)
        if taken is None:
            raise Refusal("runtime", "The agent offers no way to allow this only once.", "Use its terminal.")
        return taken

    def interrupt(self) -> bool:
        return self._ask("interrupt", None)

    def _ask(self, question: str, about: object) -> Any:
        with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as answers:
            host.settimeout(10)
            host.connect(host_socket(self._context))
            host.sendall(encode([question, about]) + b"\n")
            if not (answer := answers.readline()):
                raise ConnectionError("the host did not answer")
            return json.loads(answer)
