"""The HTML in Google Takeout: its page of activity, the dates on that, and Gemini's answers."""

import functools
import re
from collections.abc import Iterator
from html import escape
from typing import IO, Any

from lxml import html
from markdownify import MarkdownConverter

from ...errors import AppError
from .fields import fenced, not_imported

_CHUNK = 2**20
_CARD = '<div class="outer-cell'
_CLOCK = re.compile(r"(?<![\d.])(\d{1,2})[:.](\d\d)[:.](\d\d)(?!\d)")
_ZONE = re.compile(r"(GMT|UTC)[+-][\d:]+")
_GENERATED = re.compile(r"(\d{1,2}) generated images?\.")
# What dateparser does not know of Chinese and Japanese dates.
_IN_ENGLISH = {"年": "-", "月": "-", "日": " ", "清晨": " AM ", "凌晨": " AM ", "上午": " AM "} | dict.fromkeys(
    ("中午", "下午", "晚上"), " PM "
)


class _AnswerConverter(MarkdownConverter):
    """Keeps code whole, and marks pictures, which would otherwise be addresses on the web."""

    def convert_img(self, element: Any, *_: Any, **__: Any) -> str:
        return not_imported(element.get("alt", ""))

    def convert_pre(self, element: Any, *_: Any, **__: Any) -> str:
        language = re.search(r'class="language-([\w+#-]+)', str(element)[:200])
        code = fenced(element.get_text().strip("\n"), language[1] if language else "")
        return f"\n\n{code}\n\n"


def markdown(answer: str) -> str:
    """Raises ValueError."""
    # Escapes would break the formulas, which Gemini leaves as LaTeX.
    converter = _AnswerConverter(
        heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False, table_infer_header=True
    )
    try:
        return str(converter.convert(f"<div>{answer}</div>")).strip()
    except RecursionError:
        raise ValueError("an answer is nested too deeply") from None


@functools.cache
def _date_parser(order: str) -> Any:
    from dateparser.date import DateDataParser  # type: ignore[import-untyped]

    settings: Any = {"DATE_ORDER": order, "PARSERS": ["absolute-time"], "STRICT_PARSING": True}
    return DateDataParser(settings=settings, try_previous_locales=True)


def seconds(written: str) -> float:
    """A date in any language as Unix seconds, or 0."""
    if not (clock := _CLOCK.search(written)):
        return 0
    rest = written.replace(clock[0], " ")
    zone = found[0] if (found := _ZONE.search(rest) or re.search(r"\b[A-Z]{3,5}\s*$", rest)) else ""
    rest = rest.replace(zone, " ") if zone else rest
    for theirs, ours in _IN_ENGLISH.items():
        rest = rest.replace(theirs, ours)
    half = found[0] if (found := re.search(r"\b[AP]M\b", rest)) else ""
    day = rest.replace(half, "").strip()
    # Where English is written with the month first, Takeout names the month.
    order = "YMD" if day[:4].isdigit() else "DMY"
    moment = _date_parser(order).get_date_data(f"{day} {':'.join(clock.groups())} {half} {zone}").date_obj
    return float(moment.timestamp()) if moment and 1970 < moment.year < 5000 else 0


def _is_date(line: str) -> bool:
    return len(line) < 80 and bool(_CLOCK.search(line) and re.search(r"\d{4}", line))


def _lines(body: Any) -> tuple[list[str], dict[int, dict[str, str]], str]:
    """A cell's opening lines, the files that they link to by line, and the HTML after them."""
    lines = [body.text or ""]
    files = {}
    for place, child in enumerate(body):
        if child.tag == "br":
            lines.append("")
        elif child.tag == "a":
            lines[-1] += child.text_content()
            if "://" not in child.get("href", "://"):
                files[len(lines) - 1] = {"name": child.text_content(), "url": child.get("href")}
        else:
            return lines, files, "".join(html.tostring(part, encoding="unicode") for part in body[place:])
        lines[-1] += child.tail or ""
    return lines, files, ""


def _entry(card: str) -> dict[str, Any]:
    """A card in the shape of the JSON form. Its first cell has the prompt, the files, the date, and the answer."""
    page = html.document_fromstring(card, html.HTMLParser(huge_tree=True))
    if not (cells := page.find_class("content-cell")):
        return {}
    lines, files, answer = _lines(cells[0])
    # The last, since a prompt may quote dates.
    dated = next((place for place in range(len(lines) - 1, 0, -1) if _is_date(lines[place])), len(lines))
    answer = "<br>".join(map(escape, lines[dated + 1 :])) + answer
    prompt = lines[: min([dated, *filter(None, files)])]
    if files and len(prompt) > 1 and re.search(r"\d", prompt[-1]):
        prompt.pop()  # "Attached 2 files.", in any language
    if len(prompt) > 1 and (generated := _GENERATED.fullmatch(prompt[-1].strip())):
        prompt.pop()
        answer += "" if "<img" in answer else "<p><img></p>" * int(generated[1])
    return {
        "title": "\n".join(prompt).strip(),
        "written_time": "".join(lines[dated : dated + 1]),
        "subtitles": list(files.values()),
        "details": [{"url": link.get("href")} for cell in cells[1:] for link in cell.iter("a")],
        "safeHtmlItem": [{"html": answer}] if answer.replace("<br>", "").strip() else [],
    }


def entries(text: IO[str], name: str, limit: int) -> Iterator[dict[str, Any]]:
    """The page's cards, one at a time."""
    rest = ""
    while more := text.read(_CHUNK):
        before, *cards = (rest + more).split(_CARD)
        yield from (_entry(_CARD + card) for card in cards[:-1])
        rest = _CARD + cards[-1] if cards else before
        if len(rest) > limit:
            raise AppError(
                f"{name} has an entry over {limit // 10**6} MB, so the rest was not read. Export it as JSON."
            )
    if not re.search(r"</(div|body|html)>\s*$", rest[-200:]):
        raise AppError(f"{name} is cut short, so its oldest entries were not read. Export it again.")
    if rest.startswith(_CARD):
        yield _entry(rest)
