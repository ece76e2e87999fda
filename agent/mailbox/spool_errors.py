"""Turns a failed file operation in the spool into a refusal that an agent can act on."""

import errno
import os
from collections.abc import Generator
from contextlib import contextmanager

from ...node.layout import Spool
from ...rules.refusal import Refusal


@contextmanager
def explained(spool: Spool) -> Generator[None, None, None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise Refusal(
                "spool-denied",
                f"This process may not use its spool ({error.strerror}).",
                f"If it runs in a sandbox, allow writes to the folder {spool.path}",
            ) from None
        if not os.path.isdir(spool.path):
            raise Refusal(
                "no-spool",
                f"There is no spool at {spool.path}.",
                "Ask an operator what became of this agent.",
            ) from None
        if spool.is_sealed():
            raise Refusal("stopped", f"{spool.agent} was stopped, so it can send nothing more.") from None
        raise Refusal("node-error", f"The spool failed: {error}.", "Check the disk's free space.") from None
