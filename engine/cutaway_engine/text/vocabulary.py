"""Text to tokens and back, keeping what people write apart from control tokens."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlx_lm.utils import load_tokenizer
from tokenizers import Tokenizer

# Unicode sets these code points aside for a program's internal use.
RESERVED = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"
_ESCAPED = re.compile("\ufdd0([0-9a-f]+)\ufdd1")
_MARKUP = re.compile(r"[<\[].+[>\]]", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


def _listed_end_tokens(folder: Path, config: dict[str, Any]) -> set[int]:
    """mlx-lm lets generation_config.json replace config.json's list; either one ends a reply."""
    published = json.loads((folder / "config.json").read_bytes())
    ids: set[int] = set()
    for part in (config, published, published.get("text_config") or {}):
        listed = part.get("eos_token_id")
        ids.update(listed if isinstance(listed, list) else [] if listed is None else [listed])
    return ids


class Vocabulary:
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        # Without this flag the loader asks on stdin whether to run the repository's code.
        self.tokenizer = load_tokenizer(folder, {"trust_remote_code": False})
        ends = _listed_end_tokens(folder, config) | set(self.tokenizer.eos_token_ids)
        # Harmony ends a tool call with this one, which early copies of gpt-oss do not list.
        self.end_tokens = frozenset({*ends, self.tokenizer.get_added_vocab().get("<|call|>")} - {None})
        self._full: Tokenizer = self.tokenizer.backend_tokenizer
        self._full.no_truncation()
        self._full.no_padding()
        self._bare = Tokenizer(self._full.model)  # shares the model, and has no added tokens
        for stage in ("normalizer", "pre_tokenizer"):
            if (value := getattr(self._full, stage)) is not None:
                setattr(self._bare, stage, value)
        added = self._full.get_added_tokens_decoder()
        self.special = {token: entry.content for token, entry in added.items() if entry.special}
        self._controls = {
            token: entry.content
            for token, entry in added.items()
            if entry.special or _MARKUP.fullmatch(entry.content)
        }
        names = "|".join(map(re.escape, sorted(self._controls.values(), key=len, reverse=True)))
        self.control = re.compile(names or "(?!)")
        self._needs_escape = re.compile(f"{self.control.pattern}|[{RESERVED}]")
        self._pieces: dict[int, str] = {}
        opening = self._full.encode("a").ids
        self.start_text = self.special.get(opening[0], "")

    def escape(self, text: str) -> str:
        """Hide control tokens' names from templates and from `encode`, which restores them as text."""
        text = _SURROGATE.sub("\ufffd", text)
        return self._needs_escape.sub(lambda found: f"\ufdd0{found[0].encode().hex()}\ufdd1", text)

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
                ids += self._encode(part, first and index == 0)
        return ids

    def encode_text(self, text: str) -> list[int]:
        """Tokens of a whole text, as a base model would read it."""
        return self.encode(self.start_text + self.escape(text), first=True)

    @functools.cached_property
    def _anchor(self) -> str:
        # Some tokenizers put a space before a text's first word. A control token in front prevents that.
        entries = self._full.get_added_tokens_decoder().values()
        return next((str(entry.content) for entry in entries if entry.special and not entry.rstrip), "")

    def _encode(self, text: str, first: bool) -> list[int]:
        anchor = "" if first else self._anchor
        # The batch call releases the GIL, so a long paste does not stall other threads.
        [encoding] = self._full.encode_batch_fast([anchor + text], add_special_tokens=False)
        ids: list[int] = encoding.ids
        return ids[1:] if anchor else ids

    def _spell(self, text: str) -> list[int]:
        ids: list[int] = self._bare.encode(text, add_special_tokens=False).ids
        if self._controls.keys().isdisjoint(ids) and self.decode(ids) == text:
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
