from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutaway.text.markup.blocks import LONGEST_PARAGRAPH, Document, parse, plain
from cutaway.text.markup.highlight import highlight
from cutaway.text.markup.html import to_html


def runs(source):
    return [
        run for block in parse(source) for run in (*block.runs, *(r for row in block.rows for c in row for r in c))
    ]


@pytest.mark.parametrize(
    "source",
    [
        "It costs $5, or $12 with lunch.",
        "From $5-$10, or 20$ and 30$.",
        "$HOME/$USER and ${A}/${B}",
        "List<String>, <b>, <script>alert(1)</script>",
        '<img src="file:///etc/hosts">',
        "![x](file:///etc/hosts)",
        "[x](javascript:alert(1))",
    ],
)
def test_shown_as_typed(source):
    assert "".join(run.text for run in runs(source)) == source
    assert not any(run.styles or run.link for run in runs(source))
    assert to_html(source).count("<") == 2


@pytest.mark.parametrize(
    ("source", "latex", "display"),
    [
        ("$x$", "x", False),
        (r"so \(a^2\) is", "a^2", False),
        (r"$$\frac{1}{2}$$", r"\frac{1}{2}", True),
        (r"as in \[E=mc^2\] here", "E=mc^2", True),
        (r"$\$0.60$", r"\$0.60", False),
        ("Then\n$$\na\n- b\n=\nc\n$$\nafter", "a\n- b\n=\nc\n", True),
        ("| $a_1$ |\n|-|", "a_1", False),
    ],
)
def test_math(source, latex, display):
    [formula] = [run for run in runs(source) if "math" in run.styles]
    assert (formula.text, "display" in formula.styles) == (latex, display)
    assert "<math" in to_html(source)


@pytest.mark.parametrize(
    "source", ["`echo $HOME $PATH`", "```\necho $HOME $PATH\n```", "$5 for `echo $HOME $PATH`"]
)
def test_code_is_untouched(source):
    assert "echo $HOME $PATH" in [run.text.strip() for run in runs(source)]


def test_a_remote_image_is_only_a_link():
    assert [run.link for run in runs("![x](https://example.invalid/p.png)")] == [
        "",
        "https://example.invalid/p.png",
    ]
    assert "<img" not in to_html("![x](https://example.invalid/p.png)")


@pytest.mark.parametrize(
    "latex", [r"\text{<script>x</script>}", r"\href{javascript:x}{y}", r"\text{<img src='x'/>}", "{"]
)
def test_math_cannot_smuggle_html(latex):
    page = to_html(f"$${latex}$$")
    assert not any(bad in page for bad in ("<script", "<img", "href="))


def test_an_open_fence_is_code_at_once():
    [block] = parse("```python\nprint(")
    assert (block.kind, block.language, block.runs[0].text) == ("code", "python", "print(\n")


def test_lists_nest_and_count():
    blocks = parse("3. one\n   - inner\n4. two\n\n> quoted")
    assert [(b.marker, b.indent, b.quotes) for b in blocks] == [("3.", 1, 0), ("◦", 2, 0), ("4.", 1, 0), ("", 0, 1)]


def test_offsets_skip_markup_that_looks_like_the_text():
    source = "1. 1 [a](https://a.b/c)c **x**x \\*&amp;"
    assert [(run.text, run.offset) for run in runs(source)] == [
        ("1 ", 3), ("a", 6), ("c ", 23), ("x", 27), ("x ", 30), ("*", 32), ("&", 34),
    ]  # fmt: skip


PIECES = [
    "Some words here. ", "**bold** ", "`code` ", "$x^2$ ", "北京 😀 ", "[a](https://a.b) ", "\n", "\n\n", "\n\n# Title\n",
    "\n- item ", "\n  - inner ", "\n\n> quote ", "\n\n```py\nx = 1\n\ny = 2\n```\n", "\n\n| a | b |\n|-|-|\n| 1 | 2 |\n",
    "\n\n---\n\n", "\r\n", "long sentence goes on. " * 80, "\n\n```\n" + "line\n\n" * 30 + "```\n",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(TEXTS)
def test_every_run_knows_its_offset(source):
    ordered = runs(source)
    for run in ordered:
        if not run.end:
            assert source[run.offset :].replace("\r", " ").startswith(run.text.rstrip("\n"))
    assert [run.offset for run in ordered] == sorted(run.offset for run in ordered)


@settings(max_examples=60)
@given(TEXTS, st.integers(3, 40))
def test_streaming_shows_what_a_whole_parse_would(source, step):
    def letters(blocks):
        return [
            (run.offset + place, letter, run.styles, block.kind, block.indent)
            for block in blocks
            for run in block.runs
            for place, letter in enumerate(run.text)
            if letter.strip()
        ]

    document = Document()
    for end in range(0, len(source) + step, step):
        document.update(source[:end], final=False)
    assert letters(document.blocks) == letters(parse(source))


@pytest.mark.parametrize("text", ["word " * 4000, "字" * 9000, "- item\n" * 2000, "```\n" + "x = 1\n" * 2000])
def test_streaming_touches_only_the_end(text):
    document = Document()
    document.update(text, final=False)
    before = list(document.blocks)
    document.update(text + "more", final=False)
    assert len(before) > 5
    assert all(old is new for old, new in zip(before[:-1], document.blocks, strict=False))


def test_long_typed_text_is_split_with_nothing_lost():
    blocks = plain("*word* " * 1000)
    assert max(len(block.runs[0].text) for block in blocks) <= LONGEST_PARAGRAPH
    assert "".join(block.runs[0].text for block in blocks) == "*word* " * 1000


def test_highlighting_keeps_text_and_offsets():
    source = '```python\ndef f():\n    """a\n    b"""\n    return 1\n```'
    [block] = parse(source)
    coloured = highlight(block.runs, "python")
    assert all(source[run.offset :].startswith(run.text) for run in coloured)
    assert {run.text: min(run.styles) for run in coloured if run.styles}.items() >= {
        "def": "keyword",
        "1": "number",
    }.items()
    assert highlight(block.runs, "no such language") == [replace(run) for run in block.runs]
