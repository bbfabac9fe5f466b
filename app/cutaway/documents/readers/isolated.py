"""Reads the binary formats, in a process of its own, since a hostile file can crash or bloat a parser.

It takes the file on stdin, and prints a JSON line for each block, then {"note"} or {"error"}. A file is known by its
content, since programs give a .doc or an .xls name to all sorts.
"""

import io
import json
import sys
from collections.abc import Iterable

from ...errors import AppError
from ..passages import TextBlock
from . import converted, recognition, spreadsheet
from .package import Package
from .shown import LOCKED, Unread


def _from_package(data: bytes, unread: Unread) -> Iterable[TextBlock]:
    from . import books, iwork, numbers_book, open_document, pages, slides, word

    package = Package(data)
    main = package.first_related("", "officeDocument") or ""
    if main.endswith(".bin"):
        package.count_unread(unread)
        return spreadsheet.read_xlsb(data, unread)
    if main.startswith("ppt/"):
        return slides.read(package, data, unread)
    if main:
        return (spreadsheet.read_xlsx if "workbook" in main else word.read)(package, main, unread)
    if "content.xml" in package:
        return open_document.read(package, unread)
    if "META-INF/container.xml" in package:
        return books.epub(package, unread)
    index = iwork.index_of(package)
    return (numbers_book.read if numbers_book.is_workbook(index) else pages.read)(index, unread)


def _from_compound_file(data: bytes, unread: Unread) -> Iterable[TextBlock]:
    import olefile

    if "EncryptedPackage".encode("utf-16-le") in data:
        raise AppError(LOCKED)
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        if file.exists("WordDocument"):
            return converted.word_97(data, unread)
        if file.exists("PowerPoint Document"):
            return converted.slides(data, "ppt", unread)
    return spreadsheet.read_xls(data, unread)


def _read(data: bytes, unread: Unread) -> Iterable[TextBlock]:
    if data.startswith(b"PK"):
        return _from_package(data, unread)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return _from_compound_file(data, unread)
    if data.lstrip().startswith(b"{\\rt"):
        return converted.rtf(data, unread)
    if b"%PDF" not in data[:1024]:
        return spreadsheet.read_xls(data, unread)  # the earliest have no container
    from . import pdf

    return pdf.read(data, unread)


def main(task: str = "read", *arguments: str) -> None:
    """It can also `recognise` the text of one page, or `draw` that page, and print it as a PNG.

    Or it can `convert` an Outlook message, and print it as ordinary mail.
    """
    data = sys.stdin.buffer.read()
    if task == "draw":
        from . import pdf_page

        pdf_page.print_png(data, *arguments)
        return
    if task == "convert":
        from . import outlook

        sys.stdout.buffer.write(outlook.as_mail(data))
        return
    unread = Unread()
    try:
        for block in recognition.read(data, unread, *arguments) if task == "recognise" else _read(data, unread):
            print(block.to_json())
    except AppError as error:
        print(json.dumps({"error": str(error)}))
    else:
        print(json.dumps({"note": str(unread)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
