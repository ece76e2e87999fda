"""Which agent is calling, and so which mailbox is theirs."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Optional, Union

from .mailbox.mailbox import Mailbox, never

if TYPE_CHECKING:
    from .identity.identity import SavedIdentity
    from .identity.session import RuntimeSession


class LocalCaller(NamedTuple):
    """An agent that calls from its own machine. Each kind imports only its own mailbox, to start quickly.

    `chosen` comes from `--as`. `cancelled` says that no answer will reach it, and `is_tool` that it uses MCP.
    `workspace` is the real path of the folder from which a tool may attach files.
    """

    chosen: Optional[str] = None
    runtime: Optional[str] = None
    conversation: Optional[str] = None
    cancelled: Callable[[], bool] = never
    is_tool: bool = False
    workspace: str = ""

    @property
    def spool(self) -> Optional[str]:
        """The spool of a launched agent. It decides the identity, whatever else is set."""
        return os.environ.get("RUNBUS_SPOOL")

    def folder(self) -> str:
        """Return the folder that a runtime's hooks and MCP server share, even before it has joined."""
        if self.spool:
            from ..node.layout import LaunchFolder, Spool

            return LaunchFolder(Spool(os.path.abspath(self.spool))).path
        from .identity.identity import folder

        return folder()

    def in_workspace(self) -> "LocalCaller":
        """Return it with its workspace, resolved now so that no link that is made later can move it."""
        with suppress(OSError, ValueError, LookupError):
            if self.spool:  # not the spool's copy of the record, which a sandboxed agent can edit
                with open(f"{self.folder()}/launch.json", "rb") as record:
                    return self._replace(workspace=os.path.realpath(json.load(record)["workspace"]))
            from .identity.identity import workspace

            is_home = (found := workspace()) == os.path.realpath(os.path.expanduser("~"))
            return self._replace(workspace=os.getcwd() if is_home else found)
        return self

    def has_run_repository(self) -> bool:
        """Return whether it was launched into a run that has a repository."""
        with suppress(OSError, ValueError, LookupError):
            if self.spool:
                with open(f"{self.spool}/launch.json", "rb") as record:
                    return bool(json.load(record)["run_has_repository"])
        return False

    def session(self) -> Optional["RuntimeSession"]:
        from .identity.session import calling_session

        return calling_session(self.runtime, self.conversation)

    def file(self, label: Optional[str] = None) -> str:
        from .identity.identity import locate

        return locate(self.session(), self.chosen or os.environ.get("RUNBUS_AGENT"), label)

    def identity(self) -> "SavedIdentity":
        from .identity.identity import load_identity, not_joined

        found = load_identity(self.file())
        if not found.token:
            raise not_joined()
        return found

    def mailbox(self) -> Mailbox:
        if self.spool:
            from .mailbox.spool_mailbox import SpoolMailbox

            return SpoolMailbox(os.path.abspath(self.spool))
        from .mailbox.http_mailbox import mailbox_of

        return mailbox_of(self.identity())


class HttpCaller(NamedTuple):
    """An agent that calls a tool at the hub's /mcp."""

    mailbox: Callable[[], Mailbox]
    cancelled: Callable[[], bool]
    is_tool: bool = True


Context = Union[LocalCaller, HttpCaller]
