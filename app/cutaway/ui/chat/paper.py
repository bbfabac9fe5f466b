"""A chat's shown branch as a PDF, in light colours whatever the window's. It can be written on any thread."""

from pathlib import Path

from PySide6.QtCore import QBuffer, QLocale, QMarginsF, QSizeF, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QImage,
    QPageLayout,
    QPageSize,
    QPainter,
    QPdfWriter,
    QTextCursor,
    QTextDocument,
    QTextImageFormat,
)

import cutaway_resources

from ...chats.transfer.captions import SPEAKERS, notes_of
from ...chats.tree import Chat, Node
from ...previews import drawing
from ...storage import paths
from ...text.markup.blocks import Run, parse, plain
from ...waiting import Cancel
from .rich_text import RichText
from .transcript.formulas import typeset

_DOTS_AN_INCH = 96  # so that sizes mean what they do on a screen
_SIZE = 13
_SHARPNESS = 4  # a formula's pixels for each of those dots
_TALLEST_PICTURE = 0.85  # of a page


class _Pages(RichText):
    """With pictures, formulas and diagrams."""

    def __init__(self, page: QSizeF, cancel: Cancel) -> None:
        colours = cutaway_resources.read_json("colours.json")
        super().__init__(QTextDocument(), _SIZE, lambda name: QColor(colours[name]["light"]))
        self.document.setDocumentMargin(0)
        self._page = page
        self._cancel = cancel
        self._images = 0

    def _image(self, cursor: QTextCursor, image: QImage, size: QSizeF) -> None:
        most = QSizeF(self._page.width(), self._page.height() * _TALLEST_PICTURE)
        size = size.scaled(size.boundedTo(most), Qt.AspectRatioMode.KeepAspectRatio)
        self._images += 1
        name = f"image:{self._images}"
        self.document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        form = QTextImageFormat()
        form.setName(name)
        form.setWidth(size.width())
        form.setHeight(size.height())
        form.setVerticalAlignment(QTextImageFormat.VerticalAlignment.AlignMiddle)
        cursor.insertImage(form)

    def formula(self, cursor: QTextCursor, run: Run) -> bool:
        if not (
            formula := typeset(run.text, "display" in run.styles, round(_SIZE * 1.15), self.colour("text").name())
        ):
            return False
        size = QSizeF(formula.width, formula.ascent + formula.descent)
        image = QImage((size * _SHARPNESS).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
        if image.isNull():
            return False
        image.fill(Qt.GlobalColor.transparent)
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            formula.draw(painter, 0, formula.ascent * _SHARPNESS, _SHARPNESS)
        self._image(cursor, image, size)
        return True

    def diagram(self, language: str, source: str) -> bool:
        if not (notation := drawing.notation_of(language, source)):
            return False
        try:
            drawn = drawing.draw(notation, source, "light", self._cancel)
        except drawing.DrawingError as error:
            self.line(str(error), self.style("dim", 0.85))
            return False
        self.begin()
        self._image(self.cursor, QImage.fromData(drawn.png), QSizeF(drawn.width, drawn.height))
        return True

    def _message(self, chat: Chat, node: Node) -> None:
        self.line(SPEAKERS[node.role], self.style("accent" if node.asks else "secondary", 0.85, 600), gap=22)
        for picture in node.pictures:
            self.begin()
            self._image(self.cursor, QImage.fromData(picture.data), QSizeF(picture.width, picture.height) / 2)
        if node.reasoning:
            self.line(f"Reasoning: {node.reasoning.strip()}", self.style("secondary", 0.9))
        self.blocks(parse(node.content) if node.role == "assistant" else plain(node.content))
        for note in notes_of(chat, node):
            self.line(note, self.style("dim", 0.85), gap=4)

    def chat(self, chat: Chat) -> None:
        self.line(chat.title or "New chat", self.style(scale=1.6, weight=600), gap=0)
        if chat.instructions:
            self.line(f"Instructions: {chat.instructions}", self.style("secondary", 0.9))
        for node in chat.path():
            self._cancel.check()
            self._message(chat, node)


def write_pdf(chat: Chat, file: Path, cancel: Cancel) -> None:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setResolution(_DOTS_AN_INCH)
    writer.setTitle(chat.title)
    writer.setCreator("Cutaway")
    uses_letter = QLocale.system().territory() in (QLocale.Country.UnitedStates, QLocale.Country.Canada)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.Letter if uses_letter else QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF(20, 20, 20, 20), QPageLayout.Unit.Millimeter)
    page = QSizeF(writer.width(), writer.height())
    pages = _Pages(page, cancel)
    pages.document.documentLayout().setPaintDevice(writer)
    pages.chat(chat)
    pages.document.setPageSize(page)
    pages.document.print_(writer)
    paths.write_atomically(file, bytes(buffer.data().data()))
