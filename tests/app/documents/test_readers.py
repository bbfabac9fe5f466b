import os
import zipfile
from datetime import date
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from cutaway.documents import passages
from cutaway.documents.readers import archives, binary, plain, reading
from cutaway.errors import AppError


def read(file, data=None):
    if data is not None:
        file.write_bytes(data.encode() if isinstance(data, str) else data)
    return [(passage.location, passage.text) for passage in reading.read(file)[0]]


@given(
    st.lists(
        st.tuples(st.sampled_from(["word ", "北", "مرحبا. ", "👩", "\n", "\n\n", "x"]), st.integers(1, 900)),
        max_size=8,
    )
)
def test_passages_hold_all_the_text_once_and_know_their_lines(runs):
    text = "".join(piece * count for piece, count in runs)
    found = list(passages.passages(plain.lines(text)))
    assert "".join("".join(passage.text for passage in found).split()) == "".join(text.split())
    for passage in found:
        assert len(passage.text.encode()) <= passages.LONGEST
        first, _, last = passage.location.split()[1].partition("–")
        named = "".join("".join(text.split("\n")[int(first) - 1 : int(last or first)]).split())
        assert "".join(passage.text.split()) in named


def test_a_pdf_goes_by_page_and_names_its_scans(tmp_path):
    mixed = samples.pdf(tmp_path / "mixed.pdf", ["First page", "", "Third page", "", ""])
    found, note = reading.read(mixed)
    assert [(passage.location, passage.text) for passage in found] == [
        ("page 1", "First page"),
        ("page 3", "Third page"),
    ]
    assert note == "no text found on pages 2, 4–5"
    with pytest.raises(AppError, match=r"scan\.pdf .*no text found on pages 1–2"):
        read(samples.pdf(tmp_path / "scan.pdf", ["", ""]))


def test_word_has_paragraphs_tables_and_tracked_insertions(tmp_path):
    file = samples.word(tmp_path / "a.docx", ["Terms", "", "Pay in MARK days."], [("Item", "Price"), ("Tea", "3")])
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(tmp_path / "b.docx", "w") as copy:
        change = b"</w:t></w:r><w:del><w:r><w:delText>60</w:delText></w:r></w:del>"
        change += b"<w:ins><w:r><w:t>30</w:t></w:r></w:ins><w:r><w:t>"
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"MARK", change))
    assert read(tmp_path / "b.docx") == [
        ("paragraphs 1–2", "Terms\nPay in 30 days."),
        ("table 1, row 2", "Item | Price\nTea | 3"),
    ]


def test_excel_has_true_row_numbers_and_a_header_in_each_passage(tmp_path):
    rows = {3: ["Sales for 2025"], 5: ["Day", "Units", "Price"]} | {
        row: [date(2025, 1, 2), row, 0.1 + 0.2] for row in range(6, 200)
    }
    title, first, *rest = read(samples.excel(tmp_path / "a.xlsx", {"Q1": rows}))
    assert title == ("sheet Q1, row 3", "Sales for 2025")
    assert first[0].startswith("sheet Q1, rows 6–") and rest[-1][0].endswith("–199")
    assert first[1].startswith("Day | Units | Price\n2025-01-02 | 6 | 0.3\n")
    assert all(text.startswith("Day | Units | Price\n") for _, text in rest)


GERMAN = "Name;Price;Note\r\nCafé;1.234,5;one, two\r\nThé;0,25;x\r\n"


@pytest.mark.parametrize(
    "data",
    [
        GERMAN.encode(),
        GERMAN.encode("cp1252"),
        GERMAN.replace(";", "\t").encode("utf-16"),
        f"sep=;\n{GERMAN}".encode("utf-8-sig"),
        f"Prices, 2025;;\n\n{GERMAN};;\n".encode(),
        'Prices\nName,Price,Note\nCafé,"1.234,5","one, two"\nThé,"0,25",x\n'.encode(),
    ],
)
def test_a_csv_as_people_save_it_reads_as_it_is_shown(tmp_path, data):
    assert (
        read(tmp_path / "saved.csv", data)[-1][1]
        == "Name | Price | Note\nCafé | 1.234,5 | one, two\nThé | 0,25 | x"
    )


def test_a_number_is_never_rewritten(tmp_path):
    assert read(tmp_path / "a.csv", 'a,b\nx,"1,234"\n')[0][1] == "a | b\nx | 1,234"
    assert read(tmp_path / "b.csv", "a;b;c\nx;1,234;2.5\n")[0][1] == "a | b | c\nx | 1,234 | 2.5"


def test_a_tables_header_may_be_missing_or_short(tmp_path):
    assert read(tmp_path / "a.csv", "walrus,3\notter,4") == [("rows 1–2", "walrus | 3\notter | 4")]
    assert read(tmp_path / "b.csv", "Name,2025,\na,3,x\nb,4,y") == [
        ("rows 2–3", "Name | 2025\na | 3 | x\nb | 4 | y")
    ]
    with pytest.raises(AppError, match="row 2 is never closed"):
        read(tmp_path / "c.csv", 'name,size\n"koala,5\nemu,6')


def test_commas_in_numbers_stay_beside_semicolons(tmp_path):
    assert read(tmp_path / "a.csv", "a;b\nx;1,200\ny;15,000\n")[0][1] == "a | b\nx | 1,200\ny | 15,000"
    assert read(tmp_path / "b.csv", "a;b\n0,5;1,200\n")[0][1] == "a | b\n0,5 | 1,200"


@pytest.mark.parametrize(
    "header", ["Date: Mon, 1 Jan 99999999999 1:1", "To: (x). <a@b>", 'To: "', "Subject: =?x?b?!?=", "Subject: déjà"]
)
def test_a_malformed_header_loses_no_mail(tmp_path, header):
    [(_, text)] = read(tmp_path / "a.eml", f"{header}\n\nBody")
    assert text.split("\n")[-1] == "Body" and ("=?" in header or header in text)


def test_all_of_a_mails_text_is_read_once(tmp_path):
    mail, forwarded = EmailMessage(), EmailMessage()
    forwarded["Subject"] = "Old"
    forwarded.set_content("Earlier")
    mail.set_content("Before")
    mail.add_alternative("<p>Before</p>", subtype="html")
    mail.add_attachment(b"\0", "image", "png", disposition="inline")
    mail.add_attachment("<p>After 10<sup>3</sup></p>", subtype="html", disposition="inline")
    mail.add_attachment(forwarded)
    assert read(tmp_path / "a.eml", bytes(mail)) == [
        ("lines 1–3", "Before\nAfter 10^3\nAttachments: attachment 1.png, attachment 2.eml"),
        ("attachment 2.eml, line 1", "Subject: Old\nEarlier"),
    ]


def test_a_log_loses_its_colour_codes(tmp_path):
    assert read(tmp_path / "a.log", "\x1b[1;32mpassed\x1b[0m [3m]") == [("line 1", "passed [3m]")]


def test_html_is_its_visible_text(tmp_path):
    page = "<style>p {}</style>\n<h1>Caf&eacute;</h1><script>alert(1)</script>\n<p>One <b>bo</b>ld\nword"
    page += "<table><tr><td>a<td>b"
    assert read(tmp_path / "a.html", page) == [("lines 2–4", "Café\nOne bold word\na | b")]


def test_email_is_decoded(tmp_path):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "sender@example.invalid", "Grüße"
    mail.set_content("<p>Bis später</p>", subtype="html", charset="latin-1", cte="base64")
    mail.add_attachment(b"\0", "image", "png", filename="map.png")
    text = "From: sender@example.invalid\nSubject: Grüße\nBis später\nAttachments: map.png"
    assert read(tmp_path / "a.eml", bytes(mail)) == [("lines 1–2", text)]
    separator = b"From MAILER-DAEMON Thu Jan  2 10:00:00 2025\n"
    second = "Subject: Two\n\n>From here, déjà vu\nFrom now on\n".encode("cp1252")
    assert read(tmp_path / "a.mbox", separator + bytes(mail) + separator + second) == [
        ("message 1, lines 1–2", text),
        ("message 2, lines 1–2", "Subject: Two\nFrom here, déjà vu\nFrom now on"),
    ]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", b"not one", "damaged"),
        ("a.docx", b"PK\3\4", "damaged"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.txt", b"\x89PNG\0\0\0\r\xff\0\xfe" * 9, "not a text file"),
        ("a.md", b" \n", "no text found"),
        ("a.key", b"", "Export it"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, data, cause):
    with pytest.raises(AppError, match=f"{name}.*{cause}"):
        read(tmp_path / name, data)


def test_limits_are_refused(tmp_path):
    with (tmp_path / "huge.pdf").open("wb") as file:
        file.truncate(archives.MAX_FILE_BYTES + 1)
    with (
        zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a", "w") as entry,
    ):
        for _ in range(51):
            entry.write(bytes(10**7))
    os.mkfifo(tmp_path / "pipe.txt")
    for name, cause in (
        ("huge.pdf", "larger than 200 MB"),
        ("bomb.docx", "expands"),
        ("pipe.txt", "not a regular"),
    ):
        with pytest.raises(AppError, match=cause):
            read(tmp_path / name)


def test_a_file_that_would_fill_the_memory_costs_only_that_file(tmp_path, monkeypatch):
    monkeypatch.setattr(binary, "MAX_MEMORY_BYTES", 10**6)
    with pytest.raises(AppError, match=r"big\.xlsx takes over"):
        read(samples.excel(tmp_path / "big.xlsx", {"A": {row: [row] * 9 for row in range(1, 5000)}}))
