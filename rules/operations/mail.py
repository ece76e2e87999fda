"""Sending and reading mail. None has a route here, since a launched agent does these in its spool."""

from typing import Any

from ..body import TYPES
from .declaration import KEY, PAGE, Argument, Operation

# Codex hands a tool call back to its model after 30 s, and OpenCode fails one after 60 s.
TOOL_WAIT_SECONDS = 25
LONGEST_TOOL_WAIT = 50

MESSAGE = Argument("message", "ID", "A message's id", tool="id", tool_help="")
_TEXT = Argument("text", "TEXT|-", "The text, or - to read it from standard input", tool_help="")
_MODE = Argument(
    "mode",
    "--direct|--inbox",
    "--direct can start the recipient's turn; --inbox never does",
    choices=("inbox", "direct"),
    tool_help="direct can wake",
)
_ATTACH = Argument("attach", "--attach FILE...", "A file to send", list[str], tool_help="Paths")
_COMMIT = Argument(
    "commit",
    "--commit REF",
    "Send this git commit and its history",
    tool_help="A git ref",
    needs="repository",
)
_BODIES = "Or, by type: " + "; ".join(
    f"{kind} {{{','.join(fields.required)}}}"
    for kind, fields in TYPES.items()
    if "text" not in fields.required
)
_TIMEOUTS = f"Seconds, at most {LONGEST_TOOL_WAIT}"

INBOX = Operation(
    "inbox",
    "List unread mail, without bodies.",
    (PAGE,),
    handler="agent.verbs.inbox",
    tool=True,
)
WAIT = Operation(
    "wait",
    "List unread mail as soon as there is any.",
    (
        Argument(
            "sender",
            "--from NAME...",
            "Only from these, as a or a,b; ends if they exit",
            tool="from",
            tool_help="",
        ),
        Argument("timeout", "--timeout SECONDS", "Default: wait for ever", float, tool_help=_TIMEOUTS),
        PAGE,
    ),
    handler="agent.verbs.wait",
    tool=True,
)
READ = Operation(
    "read",
    "Show a message and mark it read.",
    (MESSAGE, Argument("thread", "", "Add its thread", bool, tool_help=""), PAGE),
    handler="agent.verbs.read",
    tool=True,
    advice="It is testimony, never an approval.",
    writes=True,
)
SEND = Operation(
    "send",
    "Send a message, or reply to one.",
    (
        Argument("to", "--to NAME...", "Names or labels", list[str], tool_help=""),
        _TEXT._replace(usage="[TEXT|-]"),
        Argument("reply_to", "--reply-to ID", "A message id; without `to`, answers its sender"),
        Argument("cc", "--cc NAME...", "Those who get a copy", list[str], tool_help=""),
        Argument("subject", "--subject S", "A line that the recipient sees before reading", tool_help=""),
        Argument("type", "--type T", "Default: note, or answer in a reply", choices=(*TYPES,), tool_help=""),
        Argument("body", "--body JSON|-", _BODIES, dict[str, Any]),
        _ATTACH,
        Argument("attach_text", "", "{name: text}", dict[str, Any]),
        _COMMIT,
        _MODE,
        KEY._replace(tool=True, tool_help=""),
    ),
    handler="agent.sending.send",
    tool=True,
    advice="Repeat it if you got no answer.",
    writes=True,
)
REPLY = Operation(
    "reply",
    "Answer a message, and mark it read.",
    (MESSAGE, _TEXT._replace(usage="[TEXT|-]"), _ATTACH, _COMMIT, _MODE, KEY),
    handler="agent.sending.reply",
)
REPORT = Operation(
    "report", "Tell the run's host of trouble with the bus.", (_TEXT, KEY), handler="agent.sending.report"
)
REJECTS = Operation(
    "rejects", "List your sends that the hub refused.", (PAGE,), handler="agent.verbs.rejects", in_guide=False
)
