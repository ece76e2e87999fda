"""What a reader is told of received files that it has since edited or deleted."""

from contextlib import suppress
from functools import partial

from ...client.local_files import attachment_of
from ...node.disk import exists
from ...rules.mail import Message
from ...rules.refusal import Refusal
from ...rules.text.file_names import file_names
from ...rules.text.wrapper import printable
from ...rules.work.attachments import Attachment
from .progress import Progress


def notes_on(message: Message, progress: Progress, *, is_launched: bool) -> dict[int, str]:
    """Return a note, by number, for each file that is not here as it was sent. It holds only safe names."""
    again = "To get the original, move this copy away and read the message again."
    if is_launched:
        download = f"`runbus download {message.id} --run {message.run}`"
        again = f"To get the original, ask its sender to attach it again, or an operator to run {download}."
    notes: dict[int, str] = {}
    for number, name in enumerate(file_names(each.name for each in message.attachments)):
        file = message.attachments[number]
        if not (file.path and exists(file.path)):
            gone = "was deleted or moved since it arrived" if message.delivery else "is kept only on the hub"
            notes[number] = f"The file {name} {gone}, so it has no path. {again}"
        elif not _is_as_sent(file, file.path, progress):
            notes[number] = f"The file {name} has changed here: size and sha256 are the original's. {again}"
    return {number: printable(note) for number, note in notes.items()}


def _is_as_sent(file: Attachment, path: str, progress: Progress) -> bool:
    with suppress(Refusal):  # it is no longer a file that can be read
        found = attachment_of(path, progress=partial(progress.show, f"Checking {file.name}"))
        return found.sha256 == file.sha256
    return False
