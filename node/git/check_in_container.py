"""The first process of a check's container. It gives the command the agent's variables, from their file."""

import os
import signal
import subprocess
import sys

from ..launch import environment
from ..launch.attempts import record_of
from ..layout import LaunchFolder, Spool

_SPARE_SECONDS = 30  # the check's own process ends it sooner, unless that was killed


def main(spool: str, seconds: int) -> int:
    for each in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(each, lambda number, _frame: os._exit(128 + number))
    signal.alarm(seconds + _SPARE_SECONDS)
    launch = LaunchFolder(Spool(spool))
    env = {**environment.of_agent(launch, record_of(launch), {}), "PWD": os.getcwd()}
    command = subprocess.Popen(sys.argv[1:], env=env)
    while (ended := os.wait())[0] != command.pid:  # orphans are this process's to reap
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return 128 - code if code < 0 else code
