"""Text to tokens and back, keeping what people write apart from control tokens."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer

from .picture_tokens import RUN, run_ids

# Unicode sets these code points aside for a program's internal use.
RESERVED = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufdd6"
_ESCAPED = re.compile("\ufdd0([0-9a-f]+)\ufdd1")
_MARKUP = re.compile(r"[<\[].+[>\]]", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


def _escaped(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: f"\ufdd0{found[0].encode().hex()}\ufdd1", _SURROGATE.sub("\ufffd", text))


class Vocabulary:
    """Owns a model's tokenizer, and knows which tokens are controls."""

    def __init__(self, tokenizer: Any, end_tokens: frozenset[int]) -> None:
        """`tokenizer` is mlx-lm's wrapper."""
        self.tokenizer = tokenizer
        self.end_tokens = end_tokens
        self._full: Tokenizer = self.tokenizer.backend_tokenizer
        self._full.no_truncation()
        self._full.no_padding()
        self._bare = Tokenizer(self._full.model)  # shares the model, and has no added tokens
        for stage in ("normalizer", "pre_tokenizer"):
            if (value := getattr(self._full, stage)) is not None:
                setattr(self._bare, stage, value)
        added = self._full.get_added_tokens_decoder()
        self.special = {token: entry.content for token, entry in added.items() if entry.special}
        self.controls = {
            token: entry.content
            for token, entry in added.items()
            if entry.special or _MARKUP.fullmatch(entry.content)
        }
        names = "|".join(map(re.escape, sorted(self.controls.values(), key=len, reverse=True)))
        self.control = re.compile(names or "(?!)")
        self._needs_escape = re.compile(f"{self.control.pattern}|[{RESERVED}]")
        self._pieces: dict[int, str] = {}
        opening = self._full.encode("a").ids
        self.start_text: str = self.special.get(opening[0], "")

    def escape(self, text: str) -> str:
        """Hide control tokens' names from templates and from `encode`, which restores them as text."""
        return _escaped(self._needs_escape, text)

    def escape_reserved(self, text: str) -> str:
        """Like `escape`, and leaves control tokens as they are."""
        return _escaped(re.compile(f"[{RESERVED}]"), text)

    def escape_all(self, value: Any) -> Any:
        """`escape` for every string in a JSON value."""
        if isinstance(value, Mapping):
            return {self.escape(str(key)): self.escape_all(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.escape_all(entry) for entry in value]
        return self.escape(value) if isinstance(value, str) else value

    def encode(self, escaped: str, *, first: bool = False) -> list[int]:
        """Tokens of a piece of a prompt; `first` if nothing comes before it."""
        ids: list[int] = []
        for index, part in enumerate(_ESCAPED.split(escaped)):
            if index % 2:
                ids += self._spell(bytes.fromhex(part).decode())
            elif part:
                ids += self._encode_with_pictures(part, first and index == 0)
        return ids

    def _encode_with_pictures(self, text: str, first: bool) -> list[int]:
        ids: list[int] = []
        for index, part in enumerate(RUN.split(text)):
            ids += run_ids(part) if index % 2 else self._encode(part, first and index == 0)
        return ids

    def encode_each(self, pieces: Sequence[str]) -> list[list[int]]:
        """`encode` for many pieces at once, none of them the first."""
        plain = [piece for piece in pieces if not (_ESCAPED.search(piece) or RUN.search(piece))]
        known = dict(zip(plain, self._encode_all(plain, first=False), strict=True))
        return [known[piece] if piece in known else self.encode(piece) for piece in pieces]

    def encode_text(self, text: str) -> list[int]:
        """Tokens of a whole text, as a base model would read it."""
        return self.encode(self.start_text + self.escape(text), first=True)

    @functools.cached_property
    def _anchor(self) -> str:
        # Some tokenizers put a space before a text's first word. A control token in front prevents that.
        entries = self._full.get_added_tokens_decoder().values()
        return next((str(entry.content) for entry in entries if entry.special and not entry.rstrip), "")

    def _encode_all(self, texts: Sequence[str], first: bool) -> list[list[int]]:
        anchor = "" if first else self._anchor
        # The batch call releases the GIL, so a long paste does not stall other threads.
        encodings = self._full.encode_batch_fast([anchor + text for text in texts], add_special_tokens=False)
        return [encoding.ids[1:] if anchor else encoding.ids for encoding in encodings]

    def _encode(self, text: str, first: bool) -> list[int]:
        return self._encode_all([text], first)[0]

    def _spell(self, text: str) -> list[int]:
        ids: list[int] = self._bare.encode(text, add_special_tokens=False).ids
        if self.controls.keys().isdisjoint(ids) and self.decode(ids) == text:
            return ids
        return [token for character in text for token in self._encode(character, first=False)]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._full.decode(list(ids), skip_special_tokens=False))

    def piece(self, token: int) -> str:
        """A token's text as it reads inside a sentence, leading space included."""
        if token not in self._pieces:
            lead = self._encode("a", first=True)
            self._pieces[token] = self.decode([*lead, token])[len(self.decode(lead)) :]
        return self._pieces[token]
