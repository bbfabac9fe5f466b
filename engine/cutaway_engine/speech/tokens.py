"""Whisper's tokens: text first, then its control tokens, and last one for each fiftieth of a second."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from ..errors import RequestError

_LONGEST_PROMPT = 200  # tokens. A prompt shares the decoder's 448 places with the words that are heard


class WhisperTokens:
    """Owns the tokenizer, and knows the control tokens' ids."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.encode_special_tokens = True
        generation = json.loads((folder / "generation_config.json").read_bytes())
        self.places: int = config["max_target_positions"]
        self.start = self._id("startoftranscript")
        self.end = self._id("endoftext")
        self.transcribe = self._id("transcribe")
        self.no_speech = self._id("notimestamps") - 1  # its name differs between versions
        self.first_time = self._id("notimestamps") + 1
        self.suppressed: list[int] = generation.get("suppress_tokens") or []
        # A model for English alone has none.
        self.languages: dict[str, int] = {
            name.strip("<|>"): token for name, token in (generation.get("lang_to_id") or {}).items()
        }

    def _id(self, name: str) -> int:
        if (token := self._tokenizer.token_to_id(f"<|{name}|>")) is None:
            raise LookupError(f"Its tokenizer has no <|{name}|>.")
        return int(token)

    def language_named(self, tag: str) -> str:
        """Its code for a tag: pt for pt-BR."""
        code = tag.lower().replace("_", "-").partition("-")[0]
        if code not in (known := self.languages or ["en"]):
            raise RequestError(
                f"This speech model does not know the language “{tag}”. It knows {', '.join(sorted(known))}."
            )
        return code

    def before_start(self, prompt: str) -> list[int]:
        """A prompt is given as what was said just before."""
        if not prompt.strip():
            return []
        text = f" {prompt.strip()}".replace("<|", "< |")  # or it could spell a time's token
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        if len(ids) > _LONGEST_PROMPT:
            raise RequestError(f"The prompt has {len(ids):,} tokens, and may have {_LONGEST_PROMPT}. Shorten it.")
        return [self._id("startofprev"), *ids]

    def text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode([token for token in tokens if token < self.end]))
