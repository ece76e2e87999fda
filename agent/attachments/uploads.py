"""Sends a joined agent's files, which go to the hub during the send."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from ...client.files import send_with_files
from ...client.http import HttpChannel
from ...client.local_files import NOTHING_SENT, attachment_of, if_interrupted
from ...rules.draft import Draft, without_paths
from ...rules.mail import Sent
from ...rules.refusal import Refusal
from ...rules.work.attachments import MISSING, Attachment
from ..identity.identity import SavedIdentity
from .progress import Progress
from .sources import Source


@if_interrupted(NOTHING_SENT)
def with_hashes(draft: Draft, sources: Sequence[Source], progress: Progress) -> Draft:
    files = [
        attachment_of(it.path, it.name, progress=partial(progress.show, f"Reading {it.name}"))
        for it in sources
    ]
    return replace(draft, attachments=files)


def send_to_hub(identity: SavedIdentity, draft: Draft, key: str, progress: Progress) -> Sent:
    with closing(HttpChannel(identity.hub, identity.token)) as channel:
        return send_with_files(channel, draft, key=key, progress=partial(progress.show, "Uploading"))


def send_on_hub(post: Callable[[Draft], Sent], supply: Callable[[Attachment], None], draft: Draft) -> Sent:
    """Send from the hub's own process. As elsewhere, bytes are stored only for a message that may go."""
    try:
        return post(without_paths(draft))
    except Refusal as refusal:
        if refusal.code != MISSING:
            raise
    for each in draft.attachments:
        supply(each)
    return post(without_paths(draft))
