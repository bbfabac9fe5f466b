"""What lies on top of a page: comments, strike-outs and the fields of a form."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from pypdfium2 import raw

from ..shown import comment
from .geometry import Area, from_pdf
from .marks import NOT_TICKED, TICKED, beside
from .words import PageWord, word_at

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_LONGEST_VALUE = 200  # a longer one is a text of its own, and no part of a line


def _string(ask: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(ask(*arguments, None, 0))
    ask(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()


def _box(annotation: Any) -> Area:
    raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
    return from_pdf(box.left, box.bottom, box.right, box.top)


def _marked_lines(annotation: Any) -> Iterator[Area]:
    for place in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, place, quad := raw.FS_QUADPOINTSF())
        xs = (quad.x1, quad.x2, quad.x3, quad.x4)
        ys = (quad.y1, quad.y2, quad.y3, quad.y4)
        yield from_pdf(min(xs), min(ys), max(xs), max(ys))


class Annotations:
    """Owns those of one page."""

    def __init__(self, page: Any, form: Any) -> None:
        self.lines: list[str] = []  # which follow the page's text
        self.struck: list[Area] = []
        self._values: list[tuple[Area, str]] = []
        for place in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, place)
            if not raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN:
                self._add(annotation, form)
            raw.FPDFPage_CloseAnnot(annotation)
        self.lines = list(dict.fromkeys(self.lines))

    def _add(self, annotation: Any, form: Any) -> None:
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET and form:
            self._add_field(annotation, form)
        elif kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                self.struck += list(_marked_lines(annotation)) or [_box(annotation)]
            contents, author = (
                _string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"Contents", b"T")
            )
            if contents:
                self.lines.append(comment(contents, author))
            if contents and kind == raw.FPDF_ANNOT_FREETEXT:  # a form with no fields is filled in with these
                self._values.append((_box(annotation), contents))

    def _add_field(self, annotation: Any, form: Any) -> None:
        kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
        names = (raw.FPDFAnnot_GetFormFieldAlternateName, raw.FPDFAnnot_GetFormFieldName)
        name = next(filter(None, (_string(ask, form, annotation) for ask in names)), "Field")
        shown = value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            shown = TICKED if raw.FPDFAnnot_IsChecked(form, annotation) else NOT_TICKED
        if kind == raw.FPDF_FORMFIELD_CHECKBOX:
            value = f"ticked ({value})" if shown == TICKED else "not ticked"
        if value not in ("", "Off"):
            self.lines.append(f"{name}: {value}")
        if shown:
            self._values.append((_box(annotation), shown))

    def placed_among(self, words: list[PageWord], turn: int) -> list[PageWord]:
        """A field's own name may say nothing, so its value also goes beside its printed label."""
        for upright, value in self._values:
            box = upright.turned(turn)
            if value in (TICKED, NOT_TICKED):  # the page may have an empty box printed under the field
                words = [word for word in words if not (word.text in "☐☒□" and box.holds(word))]
            label = beside(box, [word for word in words if word.turn == turn])
            if label and len(value) <= _LONGEST_VALUE:
                box.right = min(box.right, box.left + label.height * max(1, len(value) / 2))
                words = [*words, word_at(box, " ".join(value.split()), label)]
        return words
