"""The controller's log. It holds no secret and no message body."""

import logging
import sys
from pathlib import Path

from loguru import logger

from ..store.db.files import private

_FORMAT = "{time:YYYY-MM-DD HH:mm:ss.SSS} {level:<7} {message}"


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger.opt(exception=record.exc_info).log(
            record.levelname, "{}: {}", record.name, record.getMessage()
        )


def start_logging(state: Path, to_stderr: bool) -> None:
    # `diagnose` would print the values of variables, secrets among them.
    logger.remove()
    logger.add(
        state / "controller.log",
        format=_FORMAT,
        level="INFO",
        diagnose=False,
        backtrace=False,
        rotation="10 MB",
        retention=5,
        opener=private,
    )
    if to_stderr:
        logger.add(sys.stderr, format=_FORMAT, level="INFO", diagnose=False, backtrace=False)
    logging.basicConfig(handlers=[_Relay()], level=logging.WARNING, force=True)
