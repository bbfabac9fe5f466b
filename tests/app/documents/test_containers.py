"""Files inside ZIP files and mail are read as files on disk are, within limits."""

import base64
import io
import struct
import time
import zipfile
from email.message import EmailMessage

import pytest
from oxmsg.storage import Storage, Stream

import samples
from cutaway.documents import indexing
from cutaway.documents.index import Index
from cutaway.documents.querying import Tables
from cutaway.documents.readers import containers, outlook, reading
from cutaway.errors import AppError
from cutaway.waiting import Cancel
from samples import read, zipped


def mail_with(*attachments, body="See these."):
    mail = EmailMessage()
    mail.set_content(body)
    for name, kind, data in attachments:
        mail.add_attachment(data, *kind.split("/"), filename=name)
    return mail


def test_an_inner_pdf_is_cited_page_by_page_and_never_as_the_outer_files_page(tmp_path):
    pdf = samples.pdf(tmp_path / "a.pdf", ["Ferry at seven", "Bus at nine"]).read_bytes()
    mail = bytes(mail_with(("page 2.pdf", "application/pdf", pdf)))
    assert read("a.eml", mail)[0] == {
        "lines 1–2": "See these.\nAttachments: page 2.pdf",
        "“page 2.pdf”, page 1": "Ferry at seven",
        "“page 2.pdf”, page 2": "Bus at nine",
    }


def test_a_zip_passes_over_what_a_folder_does():
    parts = dict.fromkeys(("__MACOSX/t/._a.txt", "t/.env", "t/.git/config", "t/node_modules/a.js"), "secret")
    parts |= {"t/.gitignore": "keys/\n", "t/keys/a.txt": "secret", "t/song.mp3": "la", "t/a.txt": "Towels"}
    parts["t/b.pages/index.xml"] = "<d><p>Torch</p></d>"
    assert read("a.zip", zipped(parts)) == (
        {"t/a.txt, line 1": "Towels", "t/b.pages, paragraph 1": "Torch"},
        "1 git-ignored file and 1 .mp3 file were not read",
    )


def test_a_member_that_cannot_be_read_is_named_and_the_rest_go_on():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("locked.txt", "torn.txt", "b.zip", "bad.ipynb", "good.txt"):
            archive.writestr(name, f"Words of {name}")
        archive.writestr("odd.txt", "Words", zipfile.ZIP_BZIP2)
        archive.getinfo("locked.txt").flag_bits |= 1
    passages, note = read("a.zip", file.getvalue().replace(b"of torn", b"of t0rn"))
    assert passages == {"good.txt, line 1": "Words of good.txt"}
    assert note.split("; ") == [
        "locked.txt is protected by a password",
        "torn.txt is damaged",
        "b.zip is damaged, or is not the kind of file that its name says",
        "bad.ipynb is malformed",
        "odd.txt is compressed by a method that is not read",
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Größe der Küche.txt", "utf-8"),
        ("Größe der Küche.txt", "cp850"),
        ("Résumé.txt", "cp437"),
        ("Договор аренды.txt", "cp866"),
        ("見積書の控え.txt", "cp932"),
        ("会议记录.txt", "gbk"),
        ("회의록 정리.txt", "cp949"),
    ],
)
def test_a_name_in_a_code_page(name, encoding):
    stand_in = "x" * len(raw := name.encode(encoding))
    assert list(read("a.zip", zipped({stand_in: "Words"}).replace(stand_in.encode(), raw))[0]) == [
        f"{name}, line 1"
    ]


def test_a_table_inside_can_be_queried(tmp_path):
    inner = zipped({"rents.csv": "Flat,Rent\nA,400\nB,450\n"})
    (file := tmp_path / "post.eml").write_bytes(bytes(mail_with(("all.zip", "application/zip", inner))))
    list(indexing.add_files(index := Index(None), [file]))
    tables = Tables.of([index])
    result = tables.query("SELECT sum(Rent) FROM post")
    assert [list(row) for row in result.rows] == [[850]]
    assert [passage.location for passage in index.passages(str(file))][1] == "all.zip, rents.csv, rows 2–3"


def test_attachments_with_no_name_one_name_or_an_8_bit_name():
    mail = mail_with((None, "text/csv", b"Flat,Rent\nA,400"), *[("a.txt", "text/plain", b"Same")] * 2)
    mail.add_attachment("Gießkanne für 5 €", charset="iso-8859-15", filename="NAME.txt")
    mail.add_attachment(b"0\x82", "application", "pkcs7-signature", filename="smime.p7s")
    passages, note = read("a.eml", bytes(mail).replace(b"NAME", "Größe".encode()))
    assert list(passages)[1:] == [
        "attachment 1.csv, row 2",
        "a.txt, line 1",
        "a.txt (2), line 1",
        "Größe.txt, line 1",
    ]
    assert (passages["Größe.txt, line 1"], note) == ("Gießkanne für 5 €", "")


def test_an_attachment_with_no_suffix_or_type_is_known_by_its_content():
    mail = mail_with(("Minutes 3.4", "application/octet-stream", zipped({"a.txt": "Agreed"})))
    assert read("a.eml", bytes(mail))[0]["Minutes 3.4, a.txt, line 1"] == "Agreed"


def test_a_forwarded_message_in_base64_and_its_own_attachment():
    inner = base64.encodebytes(bytes(mail_with(("a.txt", "text/plain", b"Deep"), body="Earlier")))
    outer = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + inner
    box = b"From a@example.org Mon Jan  1 10:00:00 2024\n" + outer
    assert read("a.mbox", box)[0]["message 1, attachment 1.eml, a.txt, line 1"] == "Deep"


@pytest.mark.parametrize(
    "separator", ["From - Mon Jan  1 10:00:00 2024", "From 17@xxx Tue Mar 04 10:00:00 +0000 2025", "From "]
)
def test_only_a_true_from_line_parts_a_mailbox(separator):
    body = "Hello,\n\nFrom Monday we open at 09:30 sharp.\nNote: bring keys."
    box = f"{separator}\nSubject: One\n\n{body}\n\n{separator}\nSubject: Two\n\nBye\n".replace("\n", "\r\n")
    assert list(read("a.mbox", box)[0].values()) == [f"Subject: One\n{body}", "Subject: Two\nBye"]


def storage(name, header_bytes, values, *inner):
    """One folder of an Outlook file, with its properties by their ids."""
    listed, streams = bytes(header_bytes), []
    for number, value in values.items():
        kind = {int: 0x3, str: 0x1F, bytes: 0x102}[type(value)]
        listed += struct.pack("<HHIQ", kind, number, 0, value if kind == 0x3 else 0)
        if kind != 0x3:
            data = value.encode("utf-16-le") if kind == 0x1F else value
            streams.append(Stream(f"__substg1.0_{number:04X}{kind:04X}", data))
    return Storage(name, (Stream("__properties_version1.0", listed), *streams), inner)


def test_outlook_has_its_senders_name_no_empty_field_and_its_attachments(monkeypatch):
    earlier = storage("__substg1.0_3701000D", 24, {0x37: "Old", 0x1000: "Earlier"})
    root = storage(
        "",
        32,
        {0x7D: "From: =?UTF-8?B?Wm/Dqw==?= <z@example.org>\r\n", 0x37: "Grüße", 0x1000: "Hello"},
        storage("__recip_version1.0_#0", 8, {0xC15: 1, 0x3001: "Al", 0x39FE: "al@example.org"}),
        storage("__recip_version1.0_#1", 8, {0xC15: 2}),
        storage("__attach_version1.0_#0", 8, {0x3707: "Menü.txt", 0x3701: b"Soup"}),
        storage("__attach_version1.0_#1", 8, {0x3001: "Old"}, earlier),
    )
    monkeypatch.setattr(outlook.olefile, "OleFileIO", lambda file: file)
    monkeypatch.setattr(Storage, "from_ole", lambda _: root)
    assert read("a.eml", outlook.as_mail(b""))[0] == {
        "lines 1–2": "From: Zoë <z@example.org>\nTo: Al <al@example.org>\nSubject: Grüße\nHello\nAttachments: Menü.txt, Old.eml",
        "Menü.txt, line 1": "Soup",
        "Old.eml, line 1": "Subject: Old\nEarlier",
    }


def test_nesting_ends_at_its_limit():
    data = zipped({"a.txt": "Level 7"})
    for level in range(6, 0, -1):
        data = zipped({"a.txt": f"Level {level}", "b.zip": data})
    passages, note = read("a.zip", data)
    assert list(passages.values()) == [f"Level {level}" for level in range(1, 6)]
    assert note == "the limit of 5 levels of nesting left 2 files inside it unread"


@pytest.mark.parametrize(
    ("limit", "most", "refusal", "left"),
    [
        ("MAX_MEMBERS", 4, "more than 4 files", "4 files left 3"),
        ("MAX_EXPANDED_BYTES", 2 * 10**6, "expands to more than 2 MB", "2 MB left 2"),
    ],
)
def test_count_and_size_are_limited_over_all_levels(monkeypatch, limit, most, refusal, left):
    monkeypatch.setattr(containers, limit, most)
    parts = {f"{number}.mht": "Content-Type: text/html\n\nWords".ljust(450_000) for number in range(5)}
    with pytest.raises(AppError, match=refusal):
        read("a.zip", zipped(parts))
    three = zipped(dict(list(parts.items())[:3]))
    _, note = read(
        "a.zip",
        zipped(
            {"a.zip": three, "b.zip": three}
            if most > 4
            else {"a.zip": three, "b.txt": "b", "c.txt": "c", "d.txt": "d"}
        ),
    )
    assert note == f"the limit of {left} files inside it unread"


def test_time_is_limited_and_stop_still_stops(monkeypatch):
    def slow(name, data, unread, cancel):
        began.append(time.monotonic())
        stop()
        cancel.check(wait=30)

    began, stop = [], lambda: None
    monkeypatch.setattr(reading.binary, "blocks", slow)
    monkeypatch.setattr(containers, "MAX_MINUTES", 0.01)
    data = zipped({"a.txt": "Words", "b.docx": "x", "c.docx": "x"})
    assert read("a.zip", data)[1] == (
        "b.docx was not finished within the limit of 0.01 minutes; the limit of 0.01 minutes left 1 file inside it unread"
    )
    assert len(began) == 1
    stop = (cancel := Cancel()).stop
    with pytest.raises(InterruptedError):
        reading.read_data("a.zip", data, cancel)


def test_a_note_stays_short():
    _, note = read("a.zip", zipped({"a.txt": "Words"} | {f"{number}.ipynb": "{" for number in range(50)}))
    assert note.endswith("9.ipynb is malformed; some or all of 40 more files was not read")
