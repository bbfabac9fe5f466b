"""PDF, page by page, with its comments and the values of its form."""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ...errors import AppError
from ..passages import TextBlock
from .shown import LOCKED, Style, Unread, comment, styled

_MAY_BE_RAISED = re.compile(r"(?<=[\w.,)])\s{0,2}([-−]?\d)")
_LARGE_PICTURE = 0.1  # of the page: a logo is not worth a note


_STAMP = 60  # characters that a scanner may put on a page that is otherwise a picture


def _string(ask: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(ask(*arguments, None, 0))
    ask(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()


def _text(page: Any) -> str:
    """A PDF has no superscripts, only smaller digits that are set higher."""
    text = page.get_text_range()
    box = raw.FS_RECTF()

    def measures(place: int) -> tuple[float, float]:
        raw.FPDFText_GetLooseCharBox(page, raw.FPDFText_GetCharIndexFromTextIndex(page, place), box)
        return box.bottom, box.top - box.bottom

    pieces = []
    done = 0
    for found in (
        _MAY_BE_RAISED.finditer(text) if len(text) == len(text.encode("utf-16-le", "replace")) // 2 else ()
    ):
        if found.start() <= done and done:
            continue
        line, height = measures(found.start() - 1)
        raised = measures(start := found.start(1))
        if raised[1] < 0.85 * height and 0.25 * height < raised[0] - line < 0.8 * height:
            end = found.end()
            while text[end : end + 1].isdecimal() and abs(measures(end)[0] - raised[0]) < 0.1 * height:
                end += 1
            pieces += [text[done : found.start()], styled(text[start:end], Style(height=1))]
            done = end + 2 * (text[end : end + 2] == "\r\n" and abs(measures(end + 2)[0] - line) < 0.1 * height)
    # PDFium marks a word that was hyphenated at the end of a line.
    return re.sub("[\r\ufffe\x02]", "", "".join(pieces) + text[done:])


def _field(form: Any, annotation: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    names = (raw.FPDFAnnot_GetFormFieldAlternateName, raw.FPDFAnnot_GetFormFieldName)
    name = next(filter(None, (_string(ask, form, annotation) for ask in names)), "Field")
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
    if kind == raw.FPDF_FORMFIELD_CHECKBOX:
        value = f"ticked ({value})" if raw.FPDFAnnot_IsChecked(form, annotation) else "not ticked"
    return f"{name}: {value}" if value not in ("", "Off") else ""


def _annotations(page: Any, text: Any, form: Any) -> Iterator[str]:
    for place in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, place)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        is_shown = not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        if is_shown and kind == raw.FPDF_ANNOT_WIDGET and form:
            yield _field(form, annotation)
        elif is_shown and kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK):
            if kind == raw.FPDF_ANNOT_STRIKEOUT and raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF()):
                yield styled(text.get_text_bounded(box.left, box.bottom, box.right, box.top), Style(is_struck=True))
            contents, author = (
                _string(raw.FPDFAnnot_GetStringValue, annotation, key) for key in (b"Contents", b"T")
            )
            yield contents and comment(contents, author)
        raw.FPDFPage_CloseAnnot(annotation)


def _large_pictures(page: Any) -> int:
    boxes = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=2))
    least = _LARGE_PICTURE * page.get_width() * page.get_height()
    return sum((right - left) * (top - bottom) > least for left, bottom, right, top in boxes)


def read(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise AppError(LOCKED) from None
        raise
    document.init_forms()
    unread.add("attached file", document.count_attachments())
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        unread.remark("its XFA form was not read")
    for number, page in enumerate(document, start=1):
        layer = page.get_textpage()
        text = _text(layer)
        pictures = _large_pictures(page)
        is_scan = len(text.strip()) <= _STAMP * bool(pictures) and raw.FPDFPage_CountObjects(page) > 0
        unread.add("picture", 0 if is_scan else pictures)
        added = dict.fromkeys(filter(None, _annotations(page, layer, document.formenv)))
        yield TextBlock("\n".join([text, *added]), "page", number, is_scan=is_scan)
        page.close()
