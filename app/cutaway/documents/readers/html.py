"""Web pages, as the text that a browser shows."""

from html.parser import HTMLParser

from ..passages import Block

_HIDDEN = {"script", "style", "template", "svg"}


_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "cite", "code", "em", "font", "i", "img", "kbd", "mark", "q", "s", "small"),
    *("span", "strong", "sub", "sup", "time", "u", "wbr", "td", "th"),
}


class _Page(HTMLParser):
    """Collects a block for each run of text that is shown."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._parts: list[str] = []
        self._line = 0
        self._hidden = 0
        self._preformatted = False

    def flush(self) -> None:
        text = "".join(self._parts)
        if text.strip(" |\n\t"):
            self.blocks.append(
                Block(text if self._preformatted else " ".join(text.split()).strip("| "), "line", self._line)
            )
        self._parts = []
        self._line = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden += tag in _HIDDEN
        if tag in ("td", "th", "sup"):
            self._parts.append("^" if tag == "sup" else " | ")
        elif tag not in _INLINE:
            self.flush()
            self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(self._hidden - (tag in _HIDDEN), 0)
        if tag not in _INLINE:
            self.flush()
            self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._parts.append(data)
            if data.strip() and not self._line:
                self._line = self.getpos()[0] + data[: -len(data.lstrip())].count("\n")


def read(text: str) -> list[Block]:
    page = _Page()
    page.feed(text)
    page.close()
    page.flush()
    return page.blocks
