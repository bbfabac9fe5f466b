"""Saying a text with the system's voice."""

import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress

from ..errors import AppError

# Both read the text on stdin, where it is no option and no other program can list it.
COMMAND = ["/usr/bin/say", "-f", "-"] if sys.platform == "darwin" else ["espeak-ng", "--stdin", "-b", "1"]
# Both also take commands within it: between double brackets, or after a control character.
_COMMANDS = re.compile(r"[\[\]\x00-\x09\x0b-\x1f\x7f]")


class Utterance:
    """A text that is being said."""

    def __init__(self, text: str) -> None:
        if not shutil.which(COMMAND[0]):
            raise AppError(f"Read Aloud needs {COMMAND[0]}, which is not installed. Install it and try again.")
        self._process = subprocess.Popen(
            COMMAND, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        data = _COMMANDS.sub(" ", text).encode(errors="ignore")
        self._feeder = threading.Thread(target=self._feed, args=(data,), daemon=True)
        self._feeder.start()

    def _feed(self, data: bytes) -> None:
        with suppress(OSError):
            self._process.communicate(data)

    @property
    def has_ended(self) -> bool:
        return not self._feeder.is_alive()

    @property
    def has_failed(self) -> bool:
        return bool(self._process.returncode)

    def stop(self) -> None:
        self._process.kill()
        self._feeder.join()
