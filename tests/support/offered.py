"""Running a command that a warning offers, as it is printed."""

import shlex


def run_offered(hub, warning, verb, *more):
    """Run the one `runbus` command in `warning` that holds `verb`, and return its JSON document."""
    (command,) = (each for each in warning.split("`")[1::2] if each.startswith("runbus ") and verb in each)
    return hub.runbus(*shlex.split(command)[1:], *more, "--json", cwd=hub.home).ok
