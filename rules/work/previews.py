"""What may be shown of a file, judged by its first bytes alone."""

import codecs
import re
from typing import Literal, Optional

from ..frozen import frozen
from .attachments import in_units

START_BYTES = 128 * 1024
_MOST_IMAGE_BYTES = 20 * 2**20
# PNG, JPEG, GIF and WebP hold only pixels. SVG is text, and is shown as that.
_IMAGE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


@frozen
class FilePreview:
    """How to show a file. An `image` is to be downloaded and decoded. `note` says what is left out."""

    name: str
    kind: Literal["image", "text", "none"]
    text: Optional[str] = None
    note: Optional[str] = None


def preview_of(name: str, size: int, start: bytes) -> FilePreview:
    """Judge a file of `size` bytes by its first `START_BYTES`."""
    if _IMAGE.match(start):
        if size <= _MOST_IMAGE_BYTES:
            return FilePreview(name, "image")
        return FilePreview(name, "none", note=f"An image over {in_units(_MOST_IMAGE_BYTES)} has no preview.")
    is_whole = size == len(start)
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(start, final=is_whole)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        return FilePreview(name, "none", note="It is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image.")
    note = None if is_whole else f"These are the first {in_units(len(start))} of {in_units(size)}."
    return FilePreview(name, "text", text, note)
