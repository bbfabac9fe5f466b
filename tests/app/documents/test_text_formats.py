"""Captions, Markdown and JSON give their words."""

import json

from samples import read


def cues(*texts, mark="."):
    return "".join(
        f"{n + 1}\n00:{n:02}:00{mark}000 --> 00:{n:02}:59{mark}000 align:start\n{text}\n\n"
        for n, text in enumerate(texts)
    )


def test_rolling_captions_say_each_line_once():
    text = cues(
        " \nsoak<00:00:00.400><c> it</c>", "soak it\n ", "soak it\ndrain", "soak it\ndrain it", "drain it\npot it"
    )
    assert read("a.vtt", f"WEBVTT\nKind: captions\n\n{text}")[0] == {"minutes 0–4": "soak it\ndrain it\npot it"}


def test_other_captions_keep_what_was_said_twice():
    text = cues("{\\an8}<i>No.</i>", "No.", "42", "1 < 2\nand 3 > 2", mark=",")
    assert read("a.srt", text.replace("\n", "\r\n"))[0] == {"minutes 0–3": "No.\nNo.\n42\n1 < 2\nand 3 > 2"}


def test_captions_keep_their_speakers_and_lose_their_notes():
    text = "WEBVTT\n\nab/1\n01:01:05.000 --> 01:01:07.000\n<v Ann Lee>Fish &amp; chips</v>\n\nNOTE check\n\nab/2\n61:08.000 --> 61:09.000\nYes"
    assert read("a.vtt", text)[0] == {"minute 61": "Ann Lee: Fish & chips\nYes"}


def test_a_long_markdown_table_has_its_header_in_each_passage():
    header = "Locker | Rent\n:-- | --:"
    table = "\n".join([header, *(f"L{number} | {number}.50" for number in range(400))])
    first, *rows, last = read("a.md", f"# Rents\n\n{table}\n\nThe end")[0].items()
    assert (first, last) == (("line 1", "# Rents"), ("line 406", "The end"))
    assert len(rows) > 2 and all(text.startswith(f"{header}\nL") for _, text in rows)
    assert sum(text.count(".50") for _, text in rows) == 400
    assert "".join(read("a.md", f"```\n{table}\n```")[0].values()).count("Locker") == 1


def test_markdown_loses_its_base64_and_keeps_its_lines():
    data = "iVBOR+/w" * 20
    text = f'![Shed](data:image/png;base64,{data})\n<img src="data:image/svg+xml;charset=utf-8;base64,{data}\n{data}">\n[a]: data:application/pdf;base64,{data}\nEnd'
    assert read("a.md", text) == (
        {"lines 1–5": '![Shed]()\n<img src="\n">\n[a]: \nEnd'},
        "2 pictures and 1 embedded file were not read",
    )


def test_json_is_unescaped_and_means_the_same():
    value = ["雨伞 ß 😀", 'C:\\u0041 "a"\n\0', "\ud83d"]
    [text] = read("a.json", json.dumps(value))[0].values()
    assert "雨伞 ß 😀" in text and json.loads(text) == value
