"""The one line that stands in for the engine panel when it is folded."""

from collections.abc import Sequence

from PySide6.QtCore import Qt

from ..widgets.parts import ElidedLabel, tooltip

_GAP = "  ·  "


class Strip(ElidedLabel):
    """Short of room, it leaves whole figures out before it cuts a word. Hovering shows them all."""

    def __init__(self) -> None:
        super().__init__(12, "secondary")
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._parts: Sequence[str] = ()
        self._spare: Sequence[str] = ()

    def show_parts(self, parts: Sequence[str], spare: Sequence[str]) -> None:
        """`spare` has those that may be left out, in the order in which they go."""
        self._parts = [part for part in parts if part]
        self._spare = spare
        self.setText(_GAP.join(self._parts))
        self.setToolTip(tooltip("\n".join(self._parts)))

    def fitted_text(self) -> str:
        metrics = self.fontMetrics()
        for count in range(len(self._spare) + 1):
            text = _GAP.join(part for part in self._parts if part not in self._spare[:count])
            if metrics.horizontalAdvance(text) <= self.width():
                break
        return metrics.elidedText(text, Qt.TextElideMode.ElideRight, self.width())
