"""A reply's Markdown as words to be said: no code, formulas, addresses, citations or marks."""

import re
from collections.abc import Iterator, Sequence

from .blocks import Run, parse

_SENTENCE_END = re.compile(r"(?<![\s.][^\W_])(?<!\b[DM]r)[.!?؟।][\"”’)*_]*\s|[。！？\n]")
_NOT_SAID = re.compile(
    r"[\[【](?:source )?\d[\d,; ]*[\]】]|https?://\S+[^\s.,;:!?)]|</?[a-z][^<>\n]*>|[*`|~]+|(?<!\w)[#_]+|_+(?!\w)"
)
_PLAIN_WORDS = re.compile(r"[\w .-]{1,40}")
_CLOSED = re.compile(r"`[^`]+`|\[[^\]]*\](?:\([^)]*\)|(?=[^(]))|\$\$.*?\$\$", re.DOTALL)
_OPENING = re.compile(r"`|\[|\$\$")


def _said(runs: Sequence[Run], start: int, end: int) -> Iterator[str]:
    for run in runs:
        # A name in a sentence is said even if it is set as code, or the sentence would have a hole.
        is_skipped = "math" in run.styles or ("code" in run.styles and not _PLAIN_WORDS.fullmatch(run.text))
        if not is_skipped and run.offset < end:
            yield run.text[max(start - run.offset, 0) : end - run.offset]


def _settled(source: str, start: int) -> int:
    """Where the last whole sentence ends. What is being written may yet turn out to be code, a link or a formula."""
    paragraph = source.rfind("\n\n") + 1
    opening = _OPENING.search(_CLOSED.sub(lambda found: " " * len(found[0]), source[paragraph:]))
    limit = paragraph + opening.start() if opening else len(source)
    return max((found.end() for found in _SENTENCE_END.finditer(source, start, limit)), default=start)


def next_words(source: str, start: int, *, is_whole: bool) -> tuple[str, int]:
    """What can be said of the source from `start` on, and where to go on from."""
    lines: list[Sequence[Run]] = []
    for block in parse(source):
        if block.kind == "text":
            lines.append(block.runs)
        lines += (cell for row in block.rows for cell in row)
    end = len(source) if is_whole else _settled(source, start)
    texts = (" ".join(_NOT_SAID.sub("", "".join(_said(line, start, end))).split()) for line in lines)
    # A heading or a cell has no full stop, and would run into what follows.
    said = (text + "." * text[-1].isalnum() for text in texts if any(map(str.isalnum, text)))
    return "\n".join(said), end
