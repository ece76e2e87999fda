"""Has Python compile a module afresh if its cached bytecode is damaged.

A nearly full disk or a power cut can leave such a file cut short, and every later import would fail on it.
A node's processes run this file's text before they import anything of runbus, so it has no cache itself.
"""

import os
from importlib.machinery import SourceFileLoader
from types import CodeType

_from_cache = SourceFileLoader.get_code


def _get_code(self: SourceFileLoader, fullname: str) -> "CodeType | None":
    try:
        return _from_cache(self, fullname)
    except (EOFError, ValueError):
        from contextlib import suppress
        from importlib.util import cache_from_source

        with suppress(OSError):
            os.unlink(cache_from_source(self.path))
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


if __name__ == "__main__":
    SourceFileLoader.get_code = _get_code
