"""Showing pictures: as thumbnails, at the width that there is, and large."""

from weakref import WeakKeyDictionary

from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QBrush, QImage, QPainter, QPaintEvent, QResizeEvent, QTransform
from PySide6.QtWidgets import QDialog, QWidget

from cutaway_engine import Picture

from .parts import Button, column, row
from .theme import colour

_THUMBNAIL = 640  # pixels


class PictureView(QWidget):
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


_thumbnails: WeakKeyDictionary[Picture, QImage] = WeakKeyDictionary()


def thumbnail(picture: Picture) -> QImage:
    """It goes when its picture does, so a private chat leaves none behind."""
    if picture not in _thumbnails:
        size = QSize(picture.width, picture.height).boundedTo(QSize(_THUMBNAIL, _THUMBNAIL))
        whole = QImage.fromData(picture.data)
        _thumbnails[picture] = whole.scaled(
            size, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )
    return _thumbnails[picture]


def paint_thumbnail(painter: QPainter, picture: Picture, area: QRectF) -> None:
    """It fills the area, and has round corners."""
    image = thumbnail(picture)
    scale = max(area.width() / max(image.width(), 1), area.height() / max(image.height(), 1))
    corner = area.center() - QPointF(image.width(), image.height()) * scale / 2
    brush = QBrush(image)
    brush.setTransform(QTransform(scale, 0, 0, scale, corner.x(), corner.y()))
    painter.save()
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.setPen(colour("hairline"))
    painter.setBrush(brush)
    painter.drawRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)
    painter.restore()


def show_large(parent: QWidget, picture: Picture) -> None:
    dialog = QDialog(parent.window())
    dialog.setWindowTitle(f"{picture.width:,} × {picture.height:,}")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    size = QSize(picture.width, picture.height)
    size.scale(size.boundedTo(parent.window().size() * 0.85), Qt.AspectRatioMode.KeepAspectRatio)
    view = PictureView("The picture")
    view.setFixedWidth(max(size.width(), 1))
    done = Button("Done", dialog.accept, "primary")
    done.setDefault(True)
    dialog.setLayout(column(row(None, view, None), row(None, done), margins=(12, 12, 12, 12)))
    view.show_image(QImage.fromData(picture.data))
    dialog.open()
