"""Where in a picture the model looked."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter

from cutaway_engine import Inspected, Picture

from ..widgets.picture import thumbnail

_CELLS = 96  # along each side of the map on which a picture's grids are added up
_DARKEST = 0.78


def gaze(inspected: Inspected, layer: int | None) -> dict[Picture, np.ndarray]:
    """For each picture, its share of the attention as a map. For None, that of all layers that have any."""
    views = inspected.layers if layer is None else inspected.layers[layer : layer + 1]
    if not (rows := [np.asarray(view.attention) for view in views if view.attention is not None]):
        return {}
    weights = np.mean(rows, axis=0)
    maps: dict[Picture, np.ndarray] = {}
    for grid in inspected.pictures:
        cells = weights[list(grid.tokens)].reshape(-1, grid.columns)
        down, across = (np.arange(_CELLS) * side // _CELLS for side in cells.shape)
        spread = cells[np.ix_(down, across)] * cells.size / _CELLS**2
        maps[grid.picture] = maps.get(grid.picture, 0) + spread
    return maps


def lit(picture: Picture, shares: np.ndarray) -> QImage:
    """The picture, dark where the model did not look."""
    # A few tokens are resting places for attention, and would wash the others out.
    strength = np.clip(shares / max(np.percentile(shares, 98), 1e-12), 0, 1)
    darkness = (255 * _DARKEST * (1 - strength)).astype(np.uint8).tobytes()
    shade = QImage(darkness, _CELLS, _CELLS, _CELLS, QImage.Format.Format_Alpha8)
    image = thumbnail(picture).convertToFormat(QImage.Format.Format_RGB32).copy()
    with QPainter(image) as painter:
        painter.drawImage(0, 0, shade.scaled(image.size(), mode=Qt.TransformationMode.SmoothTransformation))
    return image
