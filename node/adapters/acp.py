"""Any agent that speaks the Agent Client Protocol. Its pipes belong to our host, which the bridge asks."""

import json
import os
import socket
from typing import Any, Optional

from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import publish
from ..launch.shim import python_command
from .adapter import SERVER, RuntimeInput, RuntimeStatus, StartContext, StartPlan
from .flags import Flags
from .probes import HelpText


def host_socket(setting: StartContext) -> str:
    return f"{setting.folder}/acp.sock"


class Acp:
    def __init__(self, setting: StartContext, env: dict[str, str]) -> None:
        self._setting, self._env = setting, env

    def plan(self) -> StartPlan:
        setting, flags = self._setting, Flags(self._setting.record.command)
        if os.path.basename(flags.program).startswith("gemini"):
            if not flags.has("--acp", "--experimental-acp"):
                if lack := HelpText(setting.record, self._env).lacking("--acp"):
                    task = [f"--prompt-interactive={setting.task}"] if setting.task else []
                    return StartPlan(flags.command(*task), inbox_only=lack)
                flags.words.append("--acp")
            if setting.record.allow_bus_tools:
                flags.words.append(f"--allowed-tools=mcp_{SERVER}_*")
        orders = f"{setting.folder}/acp.json"
        publish(
            setting.folder, orders, encode({"setting": setting, "command": flags.command()}), durable=False
        )
        return StartPlan(python_command("node.adapters.acp_host", orders), needs_terminal=False)

    def look(self) -> Optional[RuntimeStatus]:
        sight = self._ask("look")
        return RuntimeStatus(*sight) if sight else None

    def submit(self, submission: RuntimeInput) -> None:
        if not self._ask("submit", submission):
            raise Refusal("runtime", "The ACP agent has no such session.")

    def proves(self, submission: RuntimeInput) -> bool:
        return self._ask("proves", submission)

    def _ask(self, question: str, submission: Optional[RuntimeInput] = None) -> Any:
        with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as answers:
            host.settimeout(10)
            host.connect(host_socket(self._setting))
            host.sendall(encode([question, submission]) + b"\n")
            if not (answer := answers.readline()):
                raise ConnectionError("the host did not answer")
            return json.loads(answer)
