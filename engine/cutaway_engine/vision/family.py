"""What differs between the families of models that see."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import mlx.core as mx
import numpy as np

from ..picture import Picture
from ..text.vocabulary import Vocabulary
from .tower import Tower

if TYPE_CHECKING:
    from PIL import Image

Encoding = Generator[mx.array, None, mx.array]  # yields each layer's state, lazily, and returns [tokens, width]


@dataclass(frozen=True, slots=True)
class Grid:
    """Tokens that cover a whole picture once: the place of each among the picture's tokens, row by row."""

    columns: int
    places: tuple[int, ...]


class Family(ABC):
    """One family's processor and tower. Only `encode` touches MLX."""

    prefixes: ClassVar[tuple[str, ...]]  # of its tower's weights
    rotary_sections: tuple[int, ...] = ()  # where the language model gives a picture's rows and columns positions
    looks_both_ways = False  # whether the language model's sliding layers see all of a picture from each token
    embedding_scale = 1.0  # by which the language model multiplies what it is given

    def __init__(self, config: dict[str, Any], processor: dict[str, Any], vocabulary: Vocabulary) -> None:
        self.config = config
        self.vision = config["vision_config"]
        self.processor = processor
        self.vocabulary = vocabulary
        self.placeholder: int = config["image_token_id"]

    def pixels(self, image: "Image.Image") -> mx.array:
        """From -1 to 1, as all these towers take them: [height, width, 3]."""
        return mx.array(np.asarray(image, np.float32) / 127.5 - 1)

    @abstractmethod
    def spell(self, picture: Picture) -> str:
        """What takes the place of the template's placeholder."""

    @abstractmethod
    def grids(self, picture: Picture) -> list[Grid]: ...

    @abstractmethod
    def encode(self, tower: Tower, picture: Picture) -> Encoding: ...


def whole_grid(rows: int, columns: int, first: int = 0) -> Grid:
    return Grid(columns, tuple(range(first, first + rows * columns)))
