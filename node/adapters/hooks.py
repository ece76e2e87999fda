"""The hooks that run `runbus-agent notice`, in the form that Claude Code, Codex and Gemini CLI share."""

from . import subagents

NOTICE_EVENTS = ("SessionStart", "UserPromptSubmit", subagents.EVENT)


def hook_group(event: str, command: str, **more: object) -> dict[str, object]:
    matcher = {"matcher": subagents.TOOLS} if event == subagents.EVENT else {}
    return {**matcher, "hooks": [{"type": "command", "command": command, **more}]}
