"""Which agent is calling, and so which mailbox is theirs."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Union

from .mailbox.mailbox import Mailbox, never

if TYPE_CHECKING:
    from ..rules.operations.declaration import Need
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

            return LaunchFolder(Spool(os.path.abspath(self.spool))).own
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
        return bool(self._launch().get("run_has_repository"))

    def may_launch(self) -> dict[str, int]:
        """Return the templates that it may spawn from, and how many of each may be alive."""
        return self._launch().get("may_launch") or {}

    def has(self) -> list["Need"]:
        """Return the needs that it meets. A window lists its tools before it joins, so a clone will do."""
        if self.spool:
            has_repository = self.has_run_repository()
        else:
            git = f"{self.workspace or self.in_workspace().workspace}/.git"
            has_repository = os.path.isfile(git) or os.path.isfile(f"{git}/HEAD")
        met: dict[Need, object] = {"repository": has_repository, "may_launch": self.may_launch()}
        return [need for need in met if met[need]]

    def _launch(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            if self.spool:
                with open(f"{self.spool}/launch.json", "rb") as record:
                    return {**json.load(record)}
        return {}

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

    def may_launch(self) -> dict[str, int]:
        return {}

    def has(self) -> list["Need"]:
        return []


Context = Union[LocalCaller, HttpCaller]
