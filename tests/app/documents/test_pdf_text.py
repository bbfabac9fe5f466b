"""Which of a PDF's words are read, and how they are spelled."""

import pytest

from pdf_pages import PICTURE, SCAN, at, down, font, line, meanings, read, stream, table, text_of

SEEN = at(50, 700, "The mooring costs 400 a year, and is paid for in advance each spring.")
WORDS = at(50, 600, "Other words")
LAYER = {
    "catalog": "/OCProperties<</OCGs[3 0 R 4 0 R]/D<</OFF[3 0 R]>>>>",
    "resources": "/Properties<</Off 3 0 R/On 4 0 R>>/XObject<</Off 5 0 R/On 6 0 R>>/ExtGState<</Clear<</ca 0>>/Half<</ca 0.3>>>>",
    "objects": [
        "<</Type/OCG/Name(Off)>>",
        "<</Type/OCG/Name(On)>>",
        stream(WORDS, "/Subtype/Form/BBox[0 0 600 800]/OC 3 0 R"),
        stream(WORDS, "/Subtype/Form/BBox[0 0 600 800]/Matrix[1 0 0 1 30 -200]"),
    ],
}


@pytest.mark.parametrize(
    "drawn",
    [
        f"1 g {WORDS}",
        f"0 0 0 0 k {WORDS}",
        f"0 0 1 rg 40 590 200 30 re f {WORDS}",
        f"3 Tr {WORDS}",
        PICTURE.format(200, 30, 40, 590, "80") + f"3 Tr {WORDS}",
        f"/Clear gs {WORDS}",
        at(50, 600, "Other words", size=0.8),
        f"{WORDS} 48 597 200 12 re f",
        f"{WORDS} 12 w {line(48, 603, 200, 603)}",
        f"{WORDS} 1 g 48 597 200 12 re f",
        WORDS + PICTURE.format(200, 30, 40, 590, "80"),
        f"0 0 100 100 re W n {WORDS}",
        f"0 0 m 600 0 l 600 800 l h W n {WORDS}",
        at(700, 600, "Other words"),
        f"/OC /Off BDC {WORDS} EMC",
        "/Off Do",
    ],
)
@pytest.mark.parametrize("rotation", [0, 90])
def test_what_cannot_be_seen_is_left_out_and_named(drawn, rotation):
    [block], note = read(SEEN + drawn, page=f"/Rotate {rotation}", **LAYER)
    assert block.text.endswith("each spring.")
    assert note == "hidden text was left out"


@pytest.mark.parametrize(
    "drawn",
    [
        f"40 590 200 30 re f 1 g {WORDS}",
        PICTURE.format(200, 30, 40, 590, "20") + f"1 g {WORDS}",
        f"0.85 g {WORDS}",
        f"1 g 2 Tr {WORDS}",
        f"{WORDS} /Half gs 1 1 0 rg 40 590 200 30 re f",
        f"40 590 200 30 re W n {WORDS}",
        f"/OC /On BDC {WORDS} EMC",
        "/On Do",
        at(570, 600, "Other words"),
        WORDS + at(50.3, 600, "Other words"),
    ],
)
@pytest.mark.parametrize("page", ["", "/Rotate 90", "/Rotate 180/CropBox[20 100 590 750]"])
def test_what_can_be_seen_stays(drawn, page):
    [block], note = read(SEEN + drawn, page=page, **LAYER)
    assert (block.text.split("\n")[1:], note) == (["Other words"], "")


@pytest.mark.parametrize("value", ["551", "550", "901", "400"])
def test_a_value_that_was_painted_out_and_typed_over(value):
    [block], note = read(at(50, 700, "Rent is 400") + "1 g 82 696 40 14 re f 0 g " + at(84, 700, value))
    assert (block.text, bool(note)) == (f"Rent is {value}", value != "400")


def test_one_layer_does_not_vouch_for_another_in_the_same_place():
    assert (
        text_of(f"/OC /Off BDC {at(50, 600, 'Andere Worte')} EMC /OC /On BDC {WORDS} EMC", **LAYER) == "Other words"
    )


@pytest.mark.parametrize(
    ("mark", "text"),
    [
        (line(80, 703, 104, 703), "Rent [struck out: £400] £550"),
        ("80 702.5 24 0.7 re f", "Rent [struck out: £400] £550"),
        (line(50, 703, 134, 703), "[struck out: Rent £400 £550]"),
        (line(86, 703, 104, 703), "Rent £[struck out: 400] £550"),
        (line(80, 698.5, 104, 698.5), "Rent £400 £550"),
        ("12 w 1 0.7 0 RG " + line(80, 703, 104, 703) + at(50, 700, "Rent £400 £550", font="M"), "Rent £400 £550"),
        (line(20, 703, 580, 703), "Rent £400 £550"),
    ],
)
def test_only_a_line_through_words_strikes_them(mark, text):
    assert text_of(at(50, 700, "Rent £400 £550", font="M") + mark) == text


def test_a_strike_out_annotation():
    mark = "<</Subtype/StrikeOut/Rect[0 0 600 800]/QuadPoints[80 709 104 709 80 697 104 697]>>"
    assert (
        text_of(at(50, 700, "Rent £400 £550", font="M"), page=f"/Annots[{mark}]") == "Rent [struck out: £400] £550"
    )


@pytest.mark.parametrize(
    "tick",
    [
        line(100, 699, 110, 709),
        "102 704 m 104 701 l 109 708 l S",
        "102 701 6 6 re f",
        "100 699 10 10 re f",
        at(102, 700, "X"),
    ],
)
def test_a_box_is_ticked_by_any_mark(tick):
    assert (
        text_of(f"50 699 10 10 re S 100 699 10 10 re S {at(64, 700, 'Yes')}{at(114, 700, 'No')}{tick}")
        == "☐ Yes ☒ No"
    )


def test_the_boxes_of_a_symbol_font():
    drawn = at(50, 700, "o", font="W") + at(64, 700, "Yes") + at(100, 700, "þ", font="W") + at(114, 700, "No")
    assert text_of(drawn, fonts=f"/W{font('Wingdings-Regular')}") == "☐ Yes ☑ No"


def test_only_a_small_figure_right_beside_a_word_is_raised():
    drawn = at(50, 700, "Area in m", font="M") + at(104, 704, "2", 7) + at(50, 680, "Boats") + at(120, 684, "14", 7)
    assert text_of(drawn) == "Area in m^2\nBoats 14"


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["the har-", "bour wall"], "the harbour wall"),
        (["to re-cover or re-", "cover it"], "to re-cover or re-cover it"),
        (["part AB-", "12 fits"], "part AB-12 fits"),
        (["the Anglo-", "Irish line"], "the Anglo-Irish line"),
        (["a self-", "draining deck"], "a self-draining deck"),
        (["both pre-", "and post-war"], "both pre- and post-war"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line(lines, text):
    assert text_of("".join(down(50, 700, lines))) == text


def test_accents_that_are_set_over_their_letters():
    assert text_of("BT /F 10 Tf 50 700 Td [(caf) -110 (´) 443 (e ) -110 (¨) 443 (uber)] TJ ET") == "café über"


def mapped(letters, drawn):
    return text_of(drawn, fonts=f"/U{font('Courier', '/ToUnicode 3 0 R')}", objects=[meanings(letters)])


def test_a_space_under_the_letter_after_a_ligature():
    assert mapped(["ﬁ", "n", "e"], at(50, 700, "a ", font="U") + at(56, 700, "bc", font="U")) == "fine"


@pytest.mark.parametrize("glyphs", [["م", "لا", "س"], "\ufee1\ufefc\ufeb3"], ids=["letters", "presentation forms"])
def test_arabic_runs_from_the_right_with_its_ligatures_and_figures(glyphs):
    assert mapped(glyphs, at(50, 700, "12.5 abc", font="U")) == "سلام 12.5"


def test_radicals_are_the_characters_that_they_look_like():
    assert mapped("⼈⻢", at(50, 700, "ab", font="U")) == "人马"


def test_vertical_lines_are_read_from_the_right():
    drawn = table([86], "def", step=10, font="U") + table([100], "abc", step=10, font="U")
    assert mapped("春夏秋冬東西", drawn).split() == ["春夏秋", "冬東西"]


GOOD = ["The harbour dues were raised in March 2021,", "and the fee for berth B12 is now £400."]
BAD = ["Tl1e l1arb0ur d11es vvere ra1sed i11 lVIarcl1", "a11d tl1e f3e f()r bertl1 is n0w"]
STAMP = "Signed electronically on 3 May. Envelope 1234-5678-ABCD. This is a certified copy."


@pytest.mark.parametrize(
    ("drawn", "text", "is_scan"),
    [
        (SCAN + "".join(down(50, 600, GOOD, state="3 Tr")), "\n".join(GOOD), False),
        ("".join(down(50, 600, GOOD)) + SCAN, "\n".join(GOOD), False),
        (SCAN + "".join(down(50, 600, BAD, state="3 Tr")) + at(50, 780, STAMP), STAMP, True),
        (SCAN + at(50, 780, STAMP), STAMP, True),
        (SCAN + "".join(down(50, 600, GOOD * 5)), "\n".join(GOOD * 5), False),
        (
            at(50, 600, "Wkh kduerxu gxhv zhuh udlvhg lq Pdufk dqg wkh ihh zloo vwdb wkhuh wloo qhaw vsulqj"),
            "",
            True,
        ),
    ],
    ids=["a good layer", "one under the scan", "a bad layer", "a stamp", "a background", "a wrong map"],
)
def test_which_pages_have_to_be_recognised(drawn, text, is_scan):
    [block], note = read(drawn)
    assert (block.text, block.is_scan) == (text, is_scan)
    assert "hidden" not in note


def test_a_font_with_no_unicode_map_is_not_read():
    glyphs = "<</Type/Font/Subtype/CIDFontType2/BaseFont/X/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)>>>>"
    fonts = f"/X<</Type/Font/Subtype/Type0/BaseFont/X/Encoding/Identity-H/DescendantFonts[{glyphs}]>>"
    [block], _ = read(
        at(50, 780, "Copy") + "BT /X 10 Tf 50 600 Td <002B004400550045005200580055> Tj ET", fonts=fonts
    )
    assert (block.text, block.is_scan) == ("Copy", True)


def test_a_sign_that_is_given_as_replacement_text_is_not_too_small_to_see():
    sign = f"/Span<</ActualText(-)>>BDC {at(80, 700, '-', font='M')} EMC "
    [block], note = read(at(50, 700, "Left", font="M") + sign + at(86, 700, "40", font="M"))
    assert (block.text, note) == ("Left -40", "")


def test_round_boxes_are_a_choice_only_if_one_is_marked():
    def ring(x, size, paint):
        return f"q {size} 0 0 {size} {x} 704 cm 0.1 w -1 0 m -1 1.3 1 1.3 1 0 c 1 -1.3 -1 -1.3 -1 0 c {paint} Q "

    page = ring(55, 4, "S") + ring(105, 4, "S") + at(64, 700, "Yes") + at(114, 700, "No")
    assert (text_of(page), text_of(page + ring(105, 2, "f"))) == ("Yes No", "☐ Yes ☒ No")
