"""Pictures as they travel in JSON. An address is never fetched."""

import functools
from base64 import b64decode

from cutaway_engine import Picture, RequestError, read_picture

NOT_FETCHED = "Cutaway fetches no address. Send the picture itself, as data:image/png;base64,…"


@functools.lru_cache(maxsize=8)  # a client sends its whole history with each request
def from_base64(text: str) -> Picture:
    try:
        data = b64decode("".join(text.split()) + "==")
    except ValueError:
        raise RequestError("A picture's data is not base64. Encode it again.") from None
    return read_picture(data, "A picture in the request")


def from_url(url: str) -> Picture:
    head, _, text = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise RequestError(NOT_FETCHED)
    return from_base64(text)
