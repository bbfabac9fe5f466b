"""Reading a web page whose address the person gave, or a search returned."""

import mimetypes
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import urldefrag, urljoin, urlsplit

from cutaway_engine import connect, interruptible

from ..documents.citations import Source
from ..documents.readers import reading
from ..errors import AppError
from ..settings import check_address
from ..text import terms
from ..waiting import Cancel
from .tool import Arguments, Tool, one_text

MOST_BYTES = 20_000_000
_MOST_REDIRECTS = 5
_MOST_SECONDS = 60
_ADDRESS = re.compile(
    r"""https?://[^\s<>"`，。）]+|\b(?:[a-z0-9-]+\.)+[a-z]{2,}(?:/[^\s<>"`，。）]*)?""", re.IGNORECASE
)


def _key(address: str) -> str:
    """The same for the ways in which a model writes one address."""
    return re.sub(r"^https?://", "", urldefrag(address.strip()).url, flags=re.IGNORECASE).rstrip("/")


def _origin(address: str) -> tuple[str, str]:
    return urlsplit(address).scheme.lower(), urlsplit(address).netloc.lower()


@dataclass(frozen=True, slots=True)
class Known:
    """The addresses that may be read. Any other could carry a chat's text away in its path."""

    typed: Sequence[str] = ()  # the person's messages
    found: Sequence[str] = ()  # addresses that searches returned

    def _written(self) -> Iterator[str]:
        for text in self.typed:
            for address in _ADDRESS.findall(text[:100_000]):
                yield from {address, address.rstrip(".,;:!?')]")}

    def resolve(self, address: str) -> str:
        for known in (*self._written(), *self.found):
            if _key(known) == _key(address):
                return known if "://" in known else f"https://{known}"
        raise AppError("Only an address that the user gave, or that a search returned, can be read.")

    def is_persons_own(self, address: str) -> bool:
        """Whether they wrote out this server themselves, so that it may be a private one."""
        return any("://" in written and _origin(written) == _origin(address) for written in self._written())


def _download(address: str, known: Known) -> Iterator[tuple[str, bytes]]:
    """Yields once: the kind of file, as a suffix, and its bytes. Each redirect is checked as the first address is."""
    deadline = time.monotonic() + _MOST_SECONDS
    for _ in range(_MOST_REDIRECTS + 1):
        check_address(address)
        host = urlsplit(address).hostname
        with (
            connect(address, public_only=not known.is_persons_own(address)) as client,
            client.stream("GET", address, headers={"User-Agent": "Cutaway"}) as reply,
        ):
            if reply.has_redirect_location:
                address = urljoin(address, reply.headers["location"])
                continue
            if reply.status_code != 200:
                raise AppError(f"{host} answered with HTTP {reply.status_code}.")
            body = bytearray()
            for block in reply.iter_bytes():
                body += block
                if len(body) > MOST_BYTES or time.monotonic() > deadline:
                    raise AppError(
                        f"The page is over {MOST_BYTES // 10**6} MB or {_MOST_SECONDS} s. Attach it instead."
                    )
            kind = reply.headers.get("content-type", "text/html").partition(";")[0].strip()
            named = mimetypes.guess_extension(kind) if kind != "application/octet-stream" else None
            yield named or PurePosixPath(urlsplit(address).path).suffix, bytes(body)
            return
    raise AppError(f"The page redirects more than {_MOST_REDIRECTS} times.")


def _read(arguments: Arguments, known: Known, cancel: Cancel) -> list[Source]:
    try:
        address = known.resolve(arguments["address"])
        [(suffix, data)] = interruptible(_download(address, known), lambda: cancel.stopped)
    except ValueError:
        raise AppError("That is not a valid address.") from None
    passages, note = reading.read_data(f"The page{suffix}", data, cancel)
    sources = [
        Source(
            path=address, location=passage.location, text=passage.text, part=part, parts=len(passages), note=note
        )
        for part, passage in enumerate(passages, start=1)
    ]
    wanted = set(terms.with_fragments(str(arguments.get("query", ""))))
    return sorted(sources, key=lambda source: -len(wanted.intersection(terms.with_fragments(source.text))))


def page_reader(known: Callable[[], Known]) -> Tool:
    parameters = one_text("address", "One that the user gave, or a search returned.", 2000)
    parameters["properties"]["query"] = {"type": "string", "description": "What to look for, if it is long."}
    return Tool(
        "read_page", "Read a web page.", parameters, lambda arguments, cancel: _read(arguments, known(), cancel)
    )
