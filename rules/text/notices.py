"""A notice as a person reads it: the hub's own words, apart from those that it quotes.

A notice is stored as a model must see it. Its first line is the hub's, and anyone else's words follow it.
"""

import re
from typing import Optional

from ..frozen import frozen
from .wrapper import unwrapped

NO_REPLY = " Do not reply to this notice."
REST_IS_QUOTED = ", as testimony, are all the rest of this text:"

_RESULT_IS_CUT = re.compile(r" For all of its result, run `task show \w+`\.")
_LABELS = {"result": "Result", "end_of_output": "End of the output", "files": "Files", "cause": "Cause"}


@frozen
class Quoted:
    """Words that are not the hub's, as Markdown."""

    label: str
    text: str


@frozen
class Notice:
    """`said` is the hub's own. `task` and its `title`, or `landing`, say what the notice is about."""

    said: str
    quoted: list[Quoted]
    task: Optional[str] = None
    title: Optional[str] = None
    landing: Optional[int] = None


def readable(subject: Optional[str], text: str) -> Notice:
    """Take a notice apart. Call it only for mail whose `sender_kind` is `hub`."""
    said, _, rest = text.partition("\n")
    said = said.replace(NO_REPLY, "")
    if said.endswith(REST_IS_QUOTED):
        said, _, whose = said.removesuffix(REST_IS_QUOTED).rpartition(". ")
        return Notice(f"{said}.", [Quoted(whose, rest)])
    words = _fields(rest) or {"text": rest}
    said, is_cut = _RESULT_IS_CUT.subn("", said)
    title = words.pop("title", None)
    quoted = [_quoted(name, value, bool(is_cut)) for name, value in words.items() if value]
    task, landing = (re.match(each, subject or "") for each in (r"Task (t\d+):", r"Landing (\d+):"))
    return Notice(said, quoted, task[1] if task else None, title, int(landing[1]) if landing else None)


def _fields(wrapped: str) -> Optional[dict[str, str]]:
    """Return a wrapper's fields as texts, or None if one is no valid text or list of texts."""
    fields = {name: value for name, value in (unwrapped(wrapped) or {}).items() if value}
    try:
        texts = {name: it if isinstance(it, str) else "\n".join(it) for name, it in fields.items()}
        "".join(texts.values()).encode()
    except (TypeError, UnicodeEncodeError):
        return None
    return texts


def _quoted(name: str, text: str, is_cut: bool) -> Quoted:
    if name in ("end_of_output", "files"):
        fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", text))])
        text = "\n".join([fence, text.rstrip("\n"), fence])
    return Quoted("Start of the result" if is_cut else _LABELS.get(name, "Text"), text)
