"""Any agent that speaks the Agent Client Protocol. Its pipes belong to our host, which the bridge asks."""

import json
import os
import socket
from typing import Any, Optional

from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import publish
from ..launch.shim import python_command
from .adapter import SERVER, Plan, Setting, Sight, Submission
from .flags import Flags
from .probes import Usage


def host_socket(setting: Setting) -> str:
    return f"{setting.folder}/acp.sock"


class Acp:
    def __init__(self, setting: Setting, env: dict[str, str]) -> None:
        self._setting, self._env = setting, env

    def plan(self) -> Plan:
        setting, flags = self._setting, Flags(self._setting.record.command)
        if os.path.basename(flags.program).startswith("gemini"):
            if not flags.has("--acp", "--experimental-acp"):
                if lack := Usage(setting.record, self._env).lacking("--acp"):
                    task = [f"--prompt-interactive={setting.task}"] if setting.task else []
                    return Plan(flags.command(*task), inbox_only=lack)
                flags.words.append("--acp")
            if setting.record.allow_bus_tools:
                flags.words.append(f"--allowed-tools=mcp_{SERVER}_*")
        orders = f"{setting.folder}/acp.json"
        publish(
            setting.folder, orders, encode({"setting": setting, "command": flags.command()}), durable=False
        )
        return Plan(python_command("node.adapters.acp_host", orders), needs_terminal=False)

    def look(self) -> Optional[Sight]:
        sight = self._ask("look")
        return Sight(*sight) if sight else None

    def submit(self, submission: Submission) -> None:
        if not self._ask("submit", submission):
            raise Refusal("runtime", "The ACP agent has no such session.")

    def proves(self, submission: Submission) -> bool:
        return self._ask("proves", submission)

    def _ask(self, question: str, submission: Optional[Submission] = None) -> Any:
        with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as answers:
            host.settimeout(10)
            host.connect(host_socket(self._setting))
            host.sendall(encode([question, submission]) + b"\n")
            if not (answer := answers.readline()):
                raise ConnectionError("the host did not answer")
            return json.loads(answer)
