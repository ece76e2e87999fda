"""Bodies that look like real mail, since the search index makes light work of one repeated letter."""

import itertools
import random
import re
from pydoc_data.topics import topics

# Python's own reference manual, less whatever JSON would escape.
_CORPUS = " ".join(re.findall(r"[A-Za-z0-9_(][\w(),.:']*", " ".join(topics.values()), re.ASCII))
_EMPTY_BODY = len('{"text":""}')
_numbers, _chance = itertools.count(), random.Random(0)


def prose(size: int) -> str:
    """The text of a note whose body is `size` bytes. It begins with a serial number and a commit's id."""
    start = _chance.randrange(len(_CORPUS) - size)
    text = f"{next(_numbers)} {_chance.getrandbits(28):07x} {_CORPUS[start : start + size]}"
    return text[: size - _EMPTY_BODY - 1] + "."
