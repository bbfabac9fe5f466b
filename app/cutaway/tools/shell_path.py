"""The PATH that the user's terminal has. An app that is opened from Finder gets a bare one, with no npx or uvx."""

import functools
import os
import pwd
import re
import subprocess
from contextlib import suppress

_SECONDS = 10
_MARK = "cutaway-path"


def _from_login_shell() -> str:
    """Interactive too, since version managers such as nvm are set up in .zshrc. Start-up files may print anything."""
    with suppress(OSError, KeyError, subprocess.SubprocessError):
        shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
        said = subprocess.run(
            [shell, "-l", "-i", "-c", f"echo {_MARK}; /usr/bin/printenv PATH"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS,
            start_new_session=True,  # or it would take over the terminal that Cutaway was started from
        ).stdout
        if found := re.search(rf"{_MARK}\n(.+)", os.fsdecode(said)):
            return found[1]
    return ""


@functools.cache
def shell_path() -> str:
    """From a terminal, the PATH is already the one that the user means."""
    own = os.environ.get("PATH", os.defpath)
    return own if "TERM" in os.environ else os.pathsep.join(filter(None, [_from_login_shell(), own]))
