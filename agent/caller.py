"""Who is calling, and so which mailbox is theirs."""

import os
from typing import TYPE_CHECKING, NamedTuple, Optional

from .mailbox.mailbox import Mailbox

if TYPE_CHECKING:
    from .identity.identity import SavedIdentity
    from .identity.session import RuntimeSession


class LocalCaller(NamedTuple):
    """`chosen` comes from `--as`. Each kind of agent imports only its own mailbox, to start quickly."""

    chosen: Optional[str] = None
    runtime: Optional[str] = None
    conversation: Optional[str] = None

    @property
    def spool(self) -> Optional[str]:
        """A launch has one identity, whatever else is set."""
        return os.environ.get("RUNBUS_SPOOL")

    def folder(self) -> str:
        """What a runtime's hooks and its MCP server share, even before it has joined."""
        if self.spool:
            from ..node.layout import LaunchFolder, Spool

            return LaunchFolder(Spool(os.path.abspath(self.spool))).path
        from .identity.identity import folder

        return folder()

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
