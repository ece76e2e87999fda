"""Where `runbus-agent` starts."""

import gc


def main() -> int:
    """Load the command line with the garbage collector off, and run it.

    What the imports make is not garbage, and scanning it, then and again at exit, takes milliseconds.
    """
    gc.disable()
    from .command_line import run

    gc.freeze()
    gc.enable()
    return run()
