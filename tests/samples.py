"""Small documents, written as their programs write them."""

import io
import zipfile

import docx
import openpyxl

from cutaway.documents.readers import reading


def pdf(file, pages):
    """A page with no text is a grey box, as a scan would be."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for number, text in enumerate(pages):
        drawing = f"BT /F 12 Tf 50 700 Td ({text}) Tj ET" if text else "0.5 g 50 50 400 600 re f"
        resources = "/MediaBox [0 0 612 792] /Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {5 + 2 * number} 0 R >>")
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, entry in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{entry}\nendobj\n"
    file.write_text(
        f"{body}{table}trailer << /Root 1 0 R /Size {len(objects) + 1} >>\nstartxref\n{len(body)}\n%%EOF"
    )
    return file


def word(file, paragraphs, rows=()):
    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    table = document.add_table(0, 2) if rows else None
    for cells in rows:
        for cell, text in zip(table.add_row().cells, cells, strict=True):
            cell.text = text
    document.save(file)
    return file


def excel(file, sheets):
    """Each sheet maps a row's number to its cells, which start in column B."""
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for number, cells in rows.items():
            for place, value in enumerate(cells, start=2):
                sheet.cell(number, place, value)
    book.save(file)
    return file


def write(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)
    return folder


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def read(name, data):
    """A file's text by where it is cited, and its note."""
    passages, note = reading.read_data(name, data.encode() if isinstance(data, str) else data)
    return {passage.location: passage.text for passage in passages}, note
