"""Where each runtime keeps its user's MCP servers and hooks, and what runbus puts there."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Optional, Union

from ....agent.attachments import received
from ....client.home import state_dir
from ....node.adapters.adapter import SERVER
from ....node.adapters.claude.window import ALWAYS_LOAD, may_read
from ....node.adapters.hooks import NOTICE_EVENTS
from .json_text import JsonText
from .toml_text import TomlText

Text = Union[JsonText, TomlText]


class SettingsFile(NamedTuple):
    path: str
    read: Callable[[str], Text]


class RuntimeSetup(NamedTuple):
    """What setup adds to a runtime. `add` and `remove` are its own commands; `plugin` is (path, text).

    `permission` is a rule for `permissions.allow`, in the file of the hooks.
    """

    servers: SettingsFile
    section: str
    server: dict[str, Any]
    add: Optional[list[str]]
    remove: Optional[list[str]] = None
    hooks: Optional[SettingsFile] = None
    events: tuple[str, ...] = ()
    timeout: int = 10
    plugin: Optional[tuple[str, str]] = None
    advice: str = ""
    permission: str = ""


def claude(program: str, *, wake: bool = False) -> RuntimeSetup:
    arguments = ["mcp", "--wake"] if wake else ["mcp"]
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    server = {"type": "stdio", "command": program, "args": arguments, **ALWAYS_LOAD}
    return RuntimeSetup(
        SettingsFile(f"{chosen or _home()}/.claude.json", JsonText),
        "mcpServers",
        server,
        ["claude", "mcp", "add-json", "--scope", "user", SERVER, json.dumps(server)],
        ["claude", "mcp", "remove", "--scope", "user", SERVER],
        SettingsFile(f"{chosen or _home('.claude')}/settings.json", JsonText),
        NOTICE_EVENTS,
        advice="Direct mail can start a turn in each one that joins. Setup without --wake ends that."
        if wake
        else "Mail starts no turn in them; --wake allows that.",
        permission=may_read(received.root()),
    )


def codex(program: str) -> RuntimeSetup:
    folder = os.environ.get("CODEX_HOME") or _home(".codex")
    # Codex hands its servers almost no environment, and the `join` tool must find the controller.
    is_moved = os.environ.get("RUNBUS_STATE_DIR") or os.environ.get("XDG_STATE_HOME")
    env = {"RUNBUS_STATE_DIR": state_dir()} if is_moved else {}
    return RuntimeSetup(
        SettingsFile(f"{folder}/config.toml", TomlText),
        "mcp_servers",
        {"command": program, "args": ["mcp"], **({"env": env} if env else {})},
        ["codex", "mcp", "add", SERVER, *(f"--env={name}={env[name]}" for name in env), "--", program, "mcp"],
        ["codex", "mcp", "remove", SERVER],
        SettingsFile(f"{folder}/hooks.json", JsonText),
        ("SessionStart", "UserPromptSubmit"),
        advice="Codex runs a new hook only once you have trusted it: see /hooks.",
    )


def gemini(program: str) -> RuntimeSetup:
    path = f"{os.environ.get('GEMINI_CLI_HOME') or _home()}/.gemini/settings.json"
    settings = SettingsFile(path, partial(JsonText, comments=True))
    return RuntimeSetup(
        settings,
        "mcpServers",
        {"command": program, "args": ["mcp"]},
        ["gemini", "mcp", "add", "--scope", "user", SERVER, program, "mcp"],
        hooks=settings,
        # Only a hook learns the conversation's id. AfterAgent records it after a join, and says nothing.
        events=("SessionStart", "BeforeAgent", "AfterAgent"),
        timeout=10_000,
    )


def opencode(program: str) -> RuntimeSetup:
    folder = f"{os.environ.get('XDG_CONFIG_HOME') or _home('.config')}/opencode"
    paths = [f"{folder}/opencode.json", f"{folder}/opencode.jsonc"]
    path = next(filter(os.path.lexists, paths), paths[0])
    return RuntimeSetup(
        SettingsFile(path, partial(JsonText, comments=True, trailing_commas=True)),
        "mcp",
        {"type": "local", "command": [program, "mcp"]},
        add=None,  # `opencode mcp add` leaves a lock behind, which delays the next start by a minute
        plugin=(f"{folder}/plugins/runbus.js", _PLUGIN.replace("PROGRAM", json.dumps(program))),
    )


RUNTIMES = {each.__name__: each for each in (claude, codex, opencode, gemini)}

PLUGIN_MARK = "// Written by `runbus-agent setup opencode`"
_PLUGIN = (
    PLUGIN_MARK
    + """. It adds a notice of the agent's name and unread mail to a prompt.
import { execFile } from "node:child_process";

const notice = (hook_event_name, session_id, more) =>
  new Promise((resolve) => {
    const args = ["notice", "--format", "opencode"];
    const child = execFile(PROGRAM, args, { timeout: 10000 }, (error, text) => resolve(error ? "" : text));
    child.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name, session_id, ...more }));
  }).catch(() => "");

export const Runbus = async () => {
  const introduced = new Set();
  const subagents = new Set();
  return {
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      if (type === "session.compacted") introduced.delete(properties.sessionID);
    },
    // This ties the conversation to an identity that a tool has just made, and follows sub-agents' reads.
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      const usesBus = tool.startsWith("runbus_") || /runbus-agent/.test(args?.command ?? "");
      if (subagents.has(sessionID)) {
        const call = { tool_name: tool, tool_input: args, tool_response: result?.output };
        if (usesBus) await notice("PostToolUse", undefined, { agent_id: sessionID, ...call });
      } else if (tool === "task") {
        const text = await notice("PostToolUse", sessionID);
        if (text && result) result.output += `\\n\\n${text}`;
      } else if (tool === "runbus_join" || /runbus-agent.*join/.test(args?.command ?? "")) {
        await notice("Joined", sessionID);
      }
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (subagents.has(sessionID)) return;
      const text = await notice(introduced.has(sessionID) ? "UserPromptSubmit" : "SessionStart", sessionID);
      introduced.add(sessionID);
      const id = `prt_${message.id.slice(4)}runbus`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
  };
};
"""
)


def _home(*below: str) -> str:
    return os.path.join(os.path.expanduser("~"), *below)
