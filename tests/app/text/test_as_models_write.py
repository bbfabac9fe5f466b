import re

import lxml.html
import pytest

from cutaway.settings import parse_stops, written_stops
from cutaway.text.markup.blocks import Document, parse, plain, runs_right_to_left
from cutaway.text.markup.highlight import file_name
from cutaway.text.markup.html import to_html


def shown(runs):
    return "".join(f"<{'+'.join(sorted(run.styles))}:{run.text}>" if run.styles else run.text for run in runs)


def text_of(source):
    return "\n".join(shown(block.runs) for block in parse(source))


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| $P(A|B)$ | `x | y` |", ["<math:P(A|B)>", "<code:x | y>"]),
        ("| one<br>two | <b>x</b> |", ["one\ntwo", "<b>x</b>"]),
        ("| $5 | $12 |", ["$5", "$12"]),
        ("| a | b | c |", ["a", "b | c"]),
    ],
)
def test_no_cell_is_lost(row, cells):
    source = f"| A | B |\n|---|---|\n{row}"
    assert [shown(cell) for cell in parse(source)[0].rows[1]] == cells
    assert to_html(source).count("<td") == 2


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("这是**“重点”**内容", "这是<bold:“重点”>内容"),
        ("これは**重要。**です", "これは<bold:重要。>です"),
        ("$ x^2 $ and the $n$th term", "<math:x^2> and the <math:n>th term"),
        ("$5 or $12; $HOME/$USER; 5 $ or 6 $", "$5 or $12; $HOME/$USER; 5 $ or 6 $"),
        (r"So \boxed{\frac{1}{2}}.", r"So <math:\boxed{\frac{1}{2}}>."),
        ("\\begin{align}\na &= b\n- c\n\\end{align}", "<display+math:\\begin{align}\na &= b\n- c\n\\end{align}>"),
        (r"a\[0\] and \[1\]", "a[0] and [1]"),
        ("- [x] done\n- [ ] not", "☑ done\n☐ not"),
        ("text[^1]\n\n[^1]: note", "text¹\n¹ note"),
        ("[a]: https://example.org/a", "a: https://example.org/a"),
        ("one<br>two", "one<br>two"),
    ],
)
def test_text_and_math(source, expected):
    assert text_of(source) == expected


def test_a_link_ends_before_a_chinese_comma():
    source = "见 https://example.org/a_(b)，然后继续"
    assert [run.link for run in parse(source)[0].runs if run.link] == ["https://example.org/a_(b)"]
    assert 'href="https://example.org/a_(b)"' in to_html(source)


def test_a_markdown_fence_holds_other_fences():
    inner = "# Use\n```python\nprint(1)\n```\nDone"
    code, after = parse(f"```markdown\n{inner}\n```\nAfter")
    assert (shown(code.runs), shown(after.runs)) == (inner + "\n", "After")


@pytest.mark.parametrize("depth", [10, 60])
def test_a_deep_list_hides_nothing(depth):
    source = "".join(f"{'  ' * level}- w{level}\n" for level in range(depth)) + "\nEnd"
    for text in (text_of(source), to_html(source)):
        assert len(re.findall(r"w\d+|End", text)) == depth + 1


def test_a_table_that_grows_is_the_table_that_is_parsed_whole():
    source = (
        "| A | B |\n|---|--:|\n" + "".join(f"| row {number} | {number} |\n" for number in range(40)) + "\nEnd\n"
    )
    document = Document()
    for end in range(1, len(source) + 1):
        document.update(source[:end], final=False)
    assert document.blocks == parse(source)
    assert sum(len(block.rows) for block in document.blocks) == 41 > len(document.blocks[0].rows)


def test_a_persons_code_is_code_and_the_rest_is_as_typed():
    blocks = plain("Why *does* `f` fail?\n```python\nf()\n```\n# Thanks")
    assert [(block.kind, shown(block.runs)) for block in blocks] == [
        ("text", "Why *does* <code:f> fail?"),
        ("code", "f()\n"),
        ("text", "# Thanks"),
    ]


def test_stop_strings_can_be_typed():
    stops = ("END", "\n\n", "a, b", " x\\")
    assert parse_stops(written_stops(stops)) == stops


@pytest.mark.parametrize(
    "source",
    [
        *("2*3*4 = 24", "a*b*c", "x**2 + y**2", "(a+b)*(c+d)*e", "2*π*r", "x**y + z**w", "3*-1*2", "w*h and n*m"),
        *("__init__.py", "if __name__ == '__main__'", "a.__dict__", "__FILE__", "pkg/_a_/b", "_version_.py"),
        *("src/*.py and lib/*.js", "*.tar.*", "src/**/a/**/*.py", "COUNT(*), SUM(*)", "a.*b.*c", "'*' or '*'"),
        *(r"C:\Users\me\_old\*.txt", r"\\server\share\$x", r"C:\Program Files (x86)\_a\#b", r"..\..\_x"),
        *(r"%APPDATA%\_a", r"\d+\.\d+\*", r"example\.com", "D:\\\nnext", r"¯\_(ツ)_/¯"),
    ],
)
def test_sums_names_paths_and_patterns_are_as_typed(source):
    assert text_of(source) == source
    assert lxml.html.fromstring(to_html(source)).text_content() == source


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**H**yper**T**ext, *un*happy", "<bold:H>yper<bold:T>ext, <italic:un>happy"),
        ("*so 2*3 is a*b*", "<italic:so 2*3 is a*b>"),
        ("**__init__.py** and **.env**", "<bold:__init__.py> and <bold:.env>"),
        ("**yes**/**no** *a*/*b*", "<bold:yes>/<bold:no> <italic:a>/<italic:b>"),
        ("__Note__ _this_. *That.*", "<bold:Note> <italic:this>. <italic:That.>"),
        ("**1**st, **Step**(one), word**bold one** x", "<bold:1>st, <bold:Step>(one), word<bold:bold one> x"),
        (r"**C:\Temp\**", "<bold:C:\\Temp\\>"),
        (r"snake\_case \*a\* 1\. C:\\Users\\me", r"snake_case *a* 1. C:\Users\me"),
    ],
)
def test_emphasis_and_escapes_that_are_meant_still_work(source, expected):
    assert text_of(source) == expected


@pytest.mark.parametrize("tag", ["<BR/>", "<br />", "</br>", '<Br clear="all">'])
def test_a_break_in_a_cell(tag):
    source = f"| A |\n|---|\n| one{tag}two |"
    assert shown(parse(source)[0].rows[1][0]) == "one\ntwo" and "one<br />" in to_html(source)


@pytest.mark.parametrize(
    ("source", "is_right"),
    [
        ("Python هي لغة برمجة سهلة، وتستخدم كثيرا.", True),
        ("مرحبا is how they say hello", False),
        ("שָׁלוֹם means peace", False),
        ("استخدم JavaScript و TypeScript", True),
        ("`a b c d` https://example.org/a/b/c مرحبا", True),
        ("مرحبا 是阿拉伯语的问候", False),
    ],
)
def test_text_runs_the_way_of_most_of_its_words(source, is_right):
    assert runs_right_to_left(parse(source)[0].runs) == is_right == ('<p dir="rtl">' in to_html(source))


def test_a_table_and_a_list_have_a_direction_in_html():
    html = to_html("| الاسم | العمر |\n|-|-|\n| Sam | 4 |\n\n- Python هي لغة")
    assert '<table dir="rtl">' in html and '<ul dir="rtl">' in html


def test_code_is_saved_under_its_languages_suffix():
    names = {"Python": "code.py", "bash": "code.sh", "c++": "code.cpp", "js": "code.js", "mermaid": "code.mmd"}
    names |= {
        "dockerfile": "Dockerfile",
        "../../x": "code.txt",
        "": "code.txt",
        "rust": "code.rs",
        "tsx": "code.tsx",
    }
    assert {language: file_name(language) for language in names} == names
