"""The one door to the network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .errors import NetworkError

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 30


def silence_telemetry() -> None:
    """Stop the Hub client's own requests. It reads this when it is imported, and mlx-lm imports it."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@contextmanager
def hub() -> Iterator["httpx2.Client"]:
    """The Hub client's connection pool, with failures to connect put into plain words."""
    silence_telemetry()
    import httpx2
    from huggingface_hub import constants, errors, get_session

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield get_session()
    except errors.OfflineModeIsEnabled:
        raise NetworkError(
            "This model has to be downloaded, but HF_HUB_OFFLINE is set. Unset it, or pick a model on disk."
        ) from None
    except httpx2.TransportError as error:
        raise NetworkError(
            f"Could not reach {constants.ENDPOINT} ({type(error).__name__}). "
            "Check the connection and try again: the download goes on from where it stopped."
        ) from error
