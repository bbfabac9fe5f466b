"""The log: warnings and bugs, never a chat's text."""

import logging
from logging.handlers import RotatingFileHandler
from typing import Any

from . import paths


class _PrivateFile(RotatingFileHandler):
    """A log that only the user can read."""

    def _open(self) -> Any:
        paths.prepare(paths.log_file())
        return super()._open()


def start() -> None:
    handler = _PrivateFile(paths.log_file(), maxBytes=500_000, backupCount=1, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.raiseExceptions = False  # a full disk must not turn a warning into a traceback
    for name in ("cutaway", "cutaway_engine"):
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).propagate = False
