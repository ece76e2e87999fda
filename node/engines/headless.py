"""Starts an agent in the background, with a log in place of a terminal."""

import threading

from ...rules.link.launches import LaunchRecord
from ..launch import environment, output
from ..launch.logout import escape
from ..launch.process_group import start_group
from ..layout import LaunchFolder
from .local import LocalEngine


class Headless(LocalEngine):
    def spawn(self, launch: LaunchFolder, record: LaunchRecord, number: int, runner: list[str]) -> None:
        with open(output.open_log(launch), "ab") as log:
            process = start_group([*escape(), *runner], environment.inherited(), log.fileno())
        threading.Thread(target=process.wait, daemon=True).start()


ENGINE = Headless()
