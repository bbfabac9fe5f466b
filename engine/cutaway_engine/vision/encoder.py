"""A model's vision encoder: its tower, which loads with the first picture, and what it has made of the latest ones."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import mlx.core as mx

from ..text.picture_tokens import Pictures, is_picture, key_in, place_in, step_of
from ..text.vocabulary import Vocabulary
from .family import Family
from .gemma import Gemma
from .qwen import Qwen
from .smolvlm import SmolVlm
from .tower import Tower, read_weights

FAMILIES: dict[str, type[Family]] = {
    "idefics3": SmolVlm,
    "smolvlm": SmolVlm,
    "qwen3_5": Qwen,
    "qwen3_5_moe": Qwen,
    "gemma4": Gemma,
}
_KEPT_PICTURES = 8


@dataclass(frozen=True, slots=True)
class MultimodalInput:
    """A chunk of tokens with pictures among them, as the language model takes it."""

    ids: mx.array  # [count], with 0 for a picture's
    rows: mx.array  # where the pictures' tokens are
    embeddings: mx.array  # and theirs: [rows, width]
    positions: mx.array | None  # from the chunk's first, in time, rows and columns: [3, count]
    sections: tuple[int, ...]  # how many frequencies each of those has


def _processor_settings(folder: Path) -> dict[str, Any]:
    """A model that was downloaded without them has its family's defaults."""
    settings: dict[str, Any] = {}
    for name in ("preprocessor_config.json", "processor_config.json"):
        if (folder / name).exists():
            found = json.loads((folder / name).read_bytes())
            settings |= found.get("image_processor", found)
    return settings


def _key(token: int) -> int | None:
    return key_in(token) if is_picture(token) else None


class VisionEncoder:
    """Owns a tower and the latest pictures' embeddings."""

    def __init__(self, family: Family, tower: Tower) -> None:
        self.family = family
        self.tower = tower
        # Least recently used first. Guests' are apart, or their speed would tell which pictures the person has shown.
        self._encoded: dict[bool, dict[int, mx.array]] = {False: {}, True: {}}

    @property
    def loaded_bytes(self) -> int:
        return self.tower.nbytes if any(self._encoded.values()) else 0

    def chunk_end(self, tokens: Sequence[int], end: int) -> int:
        """The first point from `end` on where a pass may end. A picture that is seen both ways must be read at once."""
        while (
            self.family.looks_both_ways and end < len(tokens) and is_picture(tokens[end]) and place_in(tokens[end])
        ):
            end += 1
        return end

    def encode(self, tokens: Sequence[int], pictures: Pictures) -> Iterator[None]:
        """Encode the pictures among these tokens, a layer in each step so that Stop is heard."""
        needed = list(dict.fromkeys(map(key_in, filter(is_picture, tokens))))
        known = self._encoded[pictures.guest]
        found = {key: known[key] for key in needed if key in known}
        for key in (key for key in needed if key not in found):
            layers = self.family.encode(self.tower, pictures.by_key[key])
            try:
                while True:
                    mx.eval(next(layers))
                    yield None
            except StopIteration as end:
                found[key] = end.value / self.family.embedding_scale
                mx.eval(found[key])
        others = [(key, rows) for key, rows in self._encoded[pictures.guest].items() if key not in found]
        self._encoded[pictures.guest] = dict(others[-_KEPT_PICTURES:]) | found

    def _positions(self, tokens: Sequence[int], pictures: Pictures) -> mx.array:
        """A picture's tokens all stand at its start, and then count off its rows and columns."""
        columns = {
            key: self.family.grids(pictures.by_key[key])[0].columns
            for key in set(map(_key, tokens))
            if key is not None
        }
        positions = []
        for token, start in zip(tokens, accumulate(map(step_of, tokens), initial=0), strict=False):
            row, column = divmod(place_in(token), columns[key_in(token)]) if is_picture(token) else (0, 0)
            positions.append((start, start + row, start + column))
        return mx.array(positions).T

    def embed(self, tokens: Sequence[int], pictures: Pictures) -> MultimodalInput:
        list(self.encode(tokens, pictures))  # which has nothing left to do after prefill's own call
        runs = [(key, list(map(place_in, run))) for key, run in groupby(tokens, _key) if key is not None]
        encoded = self._encoded[pictures.guest]
        return MultimodalInput(
            ids=mx.array([0 if is_picture(token) else token for token in tokens]),
            rows=mx.array([row for row, token in enumerate(tokens) if is_picture(token)]),
            embeddings=mx.concatenate([encoded[key][mx.array(places)] for key, places in runs]),
            positions=self._positions(tokens, pictures) if self.family.rotary_sections else None,
            sections=self.family.rotary_sections,
        )


def find_encoder(
    folder: Path, files: list[Path], config: dict[str, Any], vocabulary: Vocabulary
) -> VisionEncoder | None:
    """None if the tower that the config names was left out of these files. No weight is read."""
    family = FAMILIES[config["model_type"]]
    if not (weights := read_weights(files, family.prefixes)):
        return None
    tower = Tower(weights, config.get("quantization") or {})
    return VisionEncoder(family(config, _processor_settings(folder), vocabulary), tower)
