"""A picture that takes the width that it is given."""

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget


class Picture(QWidget):
    """Hidden while it has none."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("zooms itself", True)
        self.show_image(QImage())

    def show_image(self, image: QImage) -> None:
        self.image = image
        self.setHidden(image.isNull())
        self._fit()
        self.update()

    def _fit(self) -> None:
        self.setFixedHeight(self.width() * self.image.height() // max(self.image.width(), 1))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def paintEvent(self, event: QPaintEvent) -> None:
        size = (QSizeF(self.size()) * self.devicePixelRatio()).toSize()
        with QPainter(self) as painter:
            painter.drawImage(
                QRectF(self.rect()), self.image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation)
            )
