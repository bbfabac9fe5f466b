"""A PDF's page, with a passage marked on it."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QScrollArea, QSizePolicy, QWidget

from ...answering.evidence import Quotation
from ...documents import originals
from ...errors import AppError
from ...waiting import Cancel
from ..state.worker import Follower
from ..widgets.theme import colour, font, theme

# Paper is white in either scheme.
_PASSAGE = QColor("#FFF6D6")
_CLOSEST = QColor("#FFD27F")
_ENLARGED = 2
_BAR = 10  # a scroll bar's thickness
_PAUSE_MS = 60  # so that running down the list, or resizing, does not draw at each step
_STYLE = """
QScrollArea {{ background: {sidebar}; border: 1px solid {track}; border-radius: 6px; padding: 2px; }}
QScrollArea:focus {{ border-color: {accent}; }}
QScrollBar:horizontal {{ background: transparent; height: 10px; margin: 2px; }}
QScrollBar::handle:horizontal {{ background: {track}; border-radius: 3px; min-width: 32px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; }}
QAbstractScrollArea::corner {{ background: transparent; }}
"""


class _Paper(QWidget):
    """The picture and its marks."""

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.passage: Sequence[Sequence[float]] = ()
        self.closest: Sequence[Sequence[float]] = ()

    def area_of(self, box: Sequence[float]) -> QRectF:
        left, top, right, bottom = box
        width, height = self.width(), self.height()
        return QRectF(left * width, top * height, (right - left) * width, (bottom - top) * height)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.image.isNull():
                painter.setPen(colour("dim"))
                painter.setFont(font(theme.scaled(12)))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Drawing the page…")
                return
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            scale = self.width() / self.image.width()  # the height may be a fraction, and must not be stretched
            painter.drawImage(QRectF(0, 0, self.width(), self.image.height() * scale), self.image)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Multiply)  # the ink stays black
            for boxes, tint in ((self.passage, _PASSAGE), (self.closest, _CLOSEST)):
                path = QPainterPath()
                path.setFillRule(Qt.FillRule.WindingFill)
                for box in boxes:
                    path.addRoundedRect(self.area_of(box).adjusted(-1, -0.5, 1, 0.5), 1.5, 1.5)
                painter.fillPath(path, tint)


class PageView(QScrollArea):
    """Has the page drawn for the pixels that it has, and again when those change."""

    drawn = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("The page")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(110)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.paper = _Paper()
        self.setWidget(self.paper)
        self._quotation: Quotation | None = None
        self._zoom = 1
        self._pixels = 0  # the width that was last asked for
        self._cancel = Cancel()
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._draw)
        self._restyle()
        theme.changed.connect(self._restyle)

    def _restyle(self) -> None:
        self.setStyleSheet(
            _STYLE.format_map({name: colour(name).name() for name in ("sidebar", "track", "accent")})
        )

    def present(self, quotation: Quotation | None) -> None:
        self._cancel.stop()
        self._quotation = quotation
        self._pixels = 0
        self._show(originals.MarkedPage(b"", (), ()))

    def enlarge(self, is_enlarged: bool) -> None:
        self._zoom = _ENLARGED if is_enlarged else 1
        self._fit()

    def _paper_width(self) -> int:
        """Room is kept for the scroll bar, or its coming would change the width."""
        return max(self.maximumViewportSize().width() - _BAR, 1) * self._zoom

    def _draw(self) -> None:
        pixels = round(self._paper_width() * self.devicePixelRatio())
        if not (quotation := self._quotation) or pixels == self._pixels:
            return
        self._pixels = pixels
        self._cancel.stop()
        self._cancel = cancel = Cancel()
        pages: list[originals.MarkedPage] = []

        def ended(error: Exception | None) -> None:
            if cancel.stopped:
                return
            if error:
                self.failed.emit(str(error) if isinstance(error, AppError) else "The page could not be drawn.")
            else:
                self._show(pages.pop())
                self.drawn.emit()

        drawing = originals.page_of(quotation.source, quotation.text, quotation.closest, pixels, cancel)
        Follower(self, drawing, pages.extend, ended)

    def _show(self, page: originals.MarkedPage) -> None:
        is_redrawn = bool(page.png) and not self.paper.image.isNull()
        self.paper.image = QImage.fromData(page.png)
        self.paper.passage = page.passage
        self.paper.closest = page.closest
        self.paper.update()
        if not is_redrawn:  # or the reader would lose their place
            self._fit()

    def _fit(self) -> None:
        image = self.paper.image
        width = self._paper_width()
        size = QSize(width, round(width * image.height() / max(image.width(), 1)))
        self.paper.resize(self.maximumViewportSize() if image.isNull() else size)
        if boxes := self.paper.closest or self.paper.passage:
            area = self.paper.area_of(boxes[0])
            self.verticalScrollBar().setValue(round(area.top() - self.viewport().height() / 3))
            self.horizontalScrollBar().setValue(round(area.left()) - 16)
        self._pause.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self._pause.start()
        return super().event(event)
