"""Paging of what one call shows a model. A runtime cuts a longer result, and the tool never learns where.

Claude Code cuts a command's output at 30,000 characters, Codex any result at 10,000 tokens of about four
bytes, Gemini CLI at 40,000 characters, and OpenCode at 50 KB.
"""

from collections.abc import Callable
from typing import NamedTuple, Optional

from ..rules.refusal import Refusal

MOST_BYTES = 28_000
# The rest is room for what stands around a page: its wrapper, late refusals, and how to get more.
PAGE_BYTES = MOST_BYTES - 4_000
# Likewise for the heading around one part of a message.
PART_BYTES = PAGE_BYTES - 2_000


class Page(NamedTuple):
    blocks: list[str]
    number: int
    last: int

    def text(self, frame: Callable[[list[str]], str] = "\n".join) -> str:
        more = self.number + 1
        ending = f" For the next, repeat this with `--page {more}`, or as a tool with page {more}."
        footer = f"\nPage {self.number} of {self.last}.{ending * (more <= self.last)}"
        return frame(self.blocks) + footer * (self.last > 1)


def page_of(blocks: list[str], number: Optional[int]) -> Page:
    """Return one page of the blocks, none of which is divided. With no `number`, all are on one page."""
    if number is None:
        return Page(blocks, 1, 1)
    pages: list[list[str]] = [[]]
    room = PAGE_BYTES
    for block in blocks:
        size = len(block.encode()) + 1
        if size > room and pages[-1]:
            pages.append([])
            room = PAGE_BYTES
        pages[-1].append(block)
        room -= size
    if not 1 <= number <= len(pages):
        amount = "1 page" if len(pages) == 1 else f"{len(pages)} pages"
        raise Refusal("invalid", f"This has {amount}.", "Leave the page out to get the first.")
    return Page(pages[number - 1], number, len(pages))


def cut(text: str, most_bytes: int = MOST_BYTES) -> str:
    """Shorten printable text that has no pages, such as a refusal that repeats its input."""
    data = text.encode()
    return text if len(data) <= most_bytes else data[: most_bytes - 3].decode(errors="ignore") + "..."
