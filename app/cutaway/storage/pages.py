"""A SQLite file's pages, read without SQLite, which gives up on a whole table at one bad page.

The format is described at https://sqlite.org/fileformat2.html. Any byte here may be junk.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = KINDS = (2, 5, 10, 13)
GARBLED = (IndexError, ValueError, struct.error)  # what reading junk raises
_USUAL_SIZE = 4096
_SIZES = [2**power for power in range(9, 16)]
_USUALLY_RESERVED = (0, 12, 80)  # bytes at the end of each page. Apple's SQLite keeps 12, and SQLCipher 80
_FILE_HEADER = 100
_LOG_HEADER = 32
_FRAME_HEADER = 24
_LOG_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}


def _number(data: bytes, start: int, size: int = 4) -> int:
    return int.from_bytes(data[start : start + size])


def varint(data: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(start, start + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return int.from_bytes((value << 8 | data[start + 8]).to_bytes(8), signed=True), start + 9


def _checksum(order: str, data: bytes, before: tuple[int, ...]) -> tuple[int, ...]:
    first, second = before
    for even, odd in struct.iter_unpack(f"{order}II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


def _committed(log: bytes, size: int) -> dict[int, int]:
    """Where each page's latest version starts in a write-ahead log. Stale and unfinished frames are left out."""
    committed: dict[int, int] = {}
    pending: dict[int, int] = {}
    if len(log) < _LOG_HEADER or not (order := _LOG_BYTE_ORDERS.get(log[:4])):
        return committed
    checksum = _checksum(order, log[:24], (0, 0))
    for start in range(_LOG_HEADER + _FRAME_HEADER, len(log) - size + 1, _FRAME_HEADER + size):
        header = log[start - _FRAME_HEADER : start]
        checksum = _checksum(order, header[:8] + log[start : start + size], checksum)
        if header[8:16] != log[16:24] or struct.unpack(">II", header[16:]) != checksum:
            break
        pending[_number(header, 0)] = start
        if _number(header, 4):
            committed |= pending
            pending = {}
    return committed


@dataclass(frozen=True, slots=True)
class Cell:
    """A row of a table or an entry of an index, as far as it is on its own page."""

    rowid: int  # 0 in an index, whose entries end in theirs
    size: int  # of its whole payload
    local: bytes
    overflow: int  # the page that the payload goes on in, or 0
    end: int  # on its page


@dataclass(frozen=True, slots=True)
class Payload:
    """A cell's record, with zeros in the stretch that was on lost pages."""

    data: bytes
    hole: range = range(0)


class Pages:
    """A database as its last commit left it."""

    def __init__(
        self, file: bytes, log: bytes, decrypt: Callable[[int, bytes], bytes | None] | None = None
    ) -> None:
        """A page that does not `decrypt` counts as zeroed."""
        self._file = file
        self._log = log
        self._size = stated if (stated := _number(file, 16, 2)) in _SIZES and not decrypt else _USUAL_SIZE
        self._logged = _committed(log, self._size)
        self.numbers = range(1, max([-(-len(file) // self._size), *self._logged]) + 1)
        if decrypt:
            self._file = b"".join(
                decrypt(number, self._read(number)) or bytes(self._size) for number in self.numbers
            )
            self._logged = {}
        candidates = (self._size - reserved for reserved in (*_USUALLY_RESERVED, _number(self._file, 20, 1)))
        self._usable = max(candidates, key=self._pages_filled_to)

    @property
    def image(self) -> bytes:
        """As one plain file."""
        return b"".join(map(self._read, self.numbers))

    def _pages_filled_to(self, usable: int) -> int:
        """Cells are laid from the usable end of a page, which shows where that is when the header cannot."""
        leaves = islice((number for number in self.numbers if self.kind(number) == TABLE_LEAF), 100)
        return sum(any(cell and cell.end == usable for cell in self._cells(leaf, usable)) for leaf in leaves)

    def _read(self, number: int) -> bytes:
        if number not in self.numbers:
            return bytes(self._size)
        source = self._log if number in self._logged else self._file
        start = self._logged.get(number, (number - 1) * self._size)
        return source[start : start + self._size].ljust(self._size, b"\0")

    def _is_blank(self, number: int) -> bool:
        return self._read(number) == bytes(self._size)

    # Trees

    def kind(self, number: int) -> int:
        """One of KINDS, if it is a page of a tree."""
        return self._read(number)[_FILE_HEADER if number == 1 else 0]

    def _cell_starts(self, number: int) -> list[int]:
        page = self._read(number)
        header = _FILE_HEADER if number == 1 else 0
        first = header + (12 if page[header] in (INDEX_INTERIOR, TABLE_INTERIOR) else 8)
        last = min(first + 2 * _number(page, header + 3, 2), self._size)
        return [_number(page, place, 2) % self._size for place in range(first, last, 2)]  # as SQLite reads them

    def children(self, number: int) -> list[int]:
        if self.kind(number) not in (INDEX_INTERIOR, TABLE_INTERIOR):
            return []
        page = self._read(number)
        rightmost = (_FILE_HEADER if number == 1 else 0) + 8
        return [_number(page, start) for start in (*self._cell_starts(number), rightmost)]

    def _cell(self, page: bytes, kind: int, start: int, usable: int) -> Cell | None:
        with suppress(*GARBLED):
            size, place = varint(page, start + 4 * (kind == INDEX_INTERIOR))
            rowid, place = varint(page, place) if kind == TABLE_LEAF else (0, place)
            most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
            least = (usable - 12) * 32 // 255 - 23
            spilling = least + (size - least) % (usable - 4)
            local = size if size <= most else spilling if spilling <= most else least
            end = place + local + 4 * (local < size)
            if start >= 8 and 0 < size < 2**30:
                overflow = _number(page, place + local) if local < size else 0
                return Cell(rowid, size, page[place : place + local], overflow, end)
        return None

    def _cells(self, number: int, usable: int) -> list[Cell | None]:
        page = self._read(number)
        kind = self.kind(number)
        if kind not in (TABLE_LEAF, INDEX_LEAF, INDEX_INTERIOR):
            return []
        return [self._cell(page, kind, start, usable) for start in self._cell_starts(number)]

    def cells(self, number: int) -> list[Cell | None]:
        """Only those that the page lists, and so none that was deleted. None stands for one that is garbled."""
        return self._cells(number, self._usable)

    def is_laid_out(self, number: int) -> bool:
        """Whether its header accounts for its cells: a garbled count leaves some out without a sign."""
        page = self._read(number)
        header = _FILE_HEADER if number == 1 else 0
        starts = self._cell_starts(number)
        unused = page[header + 7]
        block = _number(page, header + 1, 2)
        while block:
            unused += _number(page, block + 2, 2)
            block = following if (following := _number(page, block, 2)) > block else 0
        used = sum(max(cell.end - start, 4) for start, cell in zip(starts, self.cells(number), strict=True) if cell)
        return _number(page, header + 5, 2) + unused + used == self._usable

    # Pages outside the trees

    def _listed_as_free(self, number: int) -> tuple[int, ...]:
        page = self._read(number)
        count = _number(page, 4)
        if _number(page, 0) > len(self.numbers) or count > self._usable // 4 - 2:
            return ()
        listed = struct.unpack_from(f">{count}I", page, 8)
        is_list = len(set(listed)) == count and all(1 < entry <= len(self.numbers) for entry in listed)
        return (number, *listed) if count and is_list else ()

    @cached_property
    def free(self) -> set[int]:
        """They may hold deleted rows. The pages that list them are known by their look, as the header may be lost."""
        return {free for number in self.numbers for free in self._listed_as_free(number)}

    @cached_property
    def used(self) -> list[int]:
        return [number for number in self.numbers if number not in self.free]

    @cached_property
    def parents(self) -> Counter[int]:
        """How many pages have each as a child."""
        return Counter(child for number in self.used for child in self.children(number))

    @cached_property
    def lost(self) -> set[int]:
        """Those that are plainly zeroed, junk or cut off."""
        junk = {number for number in self.used if self._is_blank(number) or self.kind(number) not in (0, *KINDS)}
        return junk | {child for child in self.parents if child not in self.numbers}

    # Long payloads

    def _chain(self, number: int) -> Iterator[int]:
        """Overflow pages, each of which begins with the number of the next, up to one that is lost."""
        seen = set()
        while number > 1 and number not in seen and not self._is_blank(number):
            seen.add(number)
            following = _number(self._read(number), 0)
            if following >> 24:  # no file has so many pages
                return
            yield number
            number = following

    @cached_property
    def _loose_chains(self) -> dict[int, list[int]]:
        """The chains that nothing leads to any more, by their first page."""
        overflow = {number for number in self.used if any(islice(self._chain(number), 1))}
        led_to = {_number(self._read(number), 0) for number in overflow}
        led_to |= {cell.overflow for number in self.used for cell in self.cells(number) if cell}
        return {first: list(self._chain(first)) for first in overflow - led_to}

    def _rest_after(self, lost: int, length: int) -> list[int]:
        """What followed a chain's lost page, where that is beyond doubt."""
        loose = self._loose_chains
        rest = next(iter(loose.values())) if len(loose) == 1 else loose.get(lost + 1, [])
        return rest if len(rest) == length else []

    def _joined(self, chain: list[int]) -> bytes:
        return b"".join(self._read(number)[4 : self._usable] for number in chain)

    def payload(self, cell: Cell) -> Payload:
        length = -(-(cell.size - len(cell.local)) // (self._usable - 4))
        chain = list(islice(self._chain(cell.overflow), length))
        start = cell.local + self._joined(chain)
        if len(chain) == length:
            return Payload(start[: cell.size])
        lost = _number(self._read(chain[-1]), 0) if chain else cell.overflow
        rest = self._rest_after(lost, length - len(chain) - 1)
        if not rest:
            return Payload(start, range(len(start), cell.size))
        data = start + bytes(self._usable - 4) + self._joined(rest)
        return Payload(data[: cell.size], range(len(start), len(start) + self._usable - 4))
