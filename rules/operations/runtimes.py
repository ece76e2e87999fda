"""The commands that connect a runtime to the bus."""

from .declaration import Argument, Operation

_RUNTIMES = ("claude", "codex", "opencode", "gemini")

MCP = Operation(
    "mcp",
    "Serve these verbs as MCP tools on standard input and output.",
    (Argument("wake", "--wake", "Hand direct mail to the Claude Code that starts this", bool),),
    handler="agent.mcp.stdio.serve",
    in_guide=False,
)
SETUP = Operation(
    "setup",
    "Give a runtime the MCP tools, and notices of unread mail.",
    (
        Argument("name", "RUNTIME", choices=_RUNTIMES),
        Argument("wake", "--wake", "Claude Code only: let direct mail start a window's turn", bool),
        Argument("undo", "--undo", "Take them away again", bool),
        Argument("dry_run", "--dry-run", "Only show what would change", bool),
    ),
    handler="cli.agent.setup.command.setup",
    in_guide=False,
)
NOTICE = Operation(
    "notice",
    "For a runtime's hook: say who you are and how much mail waits.",
    (Argument("form", "--format FORMAT", default="text", choices=(*_RUNTIMES, "text")),),
    handler="cli.agent.notice.notice",
    in_guide=False,
)
