"""Chats from Gemini's activity log in Google Takeout.

The log is a list of prompts with their answers, newest first. Only a link tells which chat each belongs to.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from pydantic import Field

from ...errors import AppError
from ...records import JsonRecord, checked
from ..tree import Chat, Node, title_from
from .artifacts import Artifact
from .fields import Time, not_imported, paragraphs, stable_id
from .report import Report

HELD_CHARACTERS = 50 * 10**6  # a log with more is read several times, for some of its chats each time
_LINK = re.compile(r"gemini\.google\.com/(?:u/\d+/)?(?:app|gem/[\w-]+)/(\w+)")
_CANVAS = re.compile(r"Created Gemini Canvas titled\s(.*)\n?")
_KNOWN_LABEL = re.compile(
    r"(Prompted|Asked|Said|Branched|Submitted query|Hiciste la petición|Υποβλήθηκε το ερώτημα)(\s|$)"
)
# In other languages, a few words that end at a no-break space or a colon.
_LIKELY_LABEL = re.compile("[^:\uff1a\n]{1,40}?(\\s?:\\s|\uff1a|\xa0)")


class _ActivityLink(JsonRecord):
    """A line under an entry's title: a file, the chat's address, or a canvas's text."""

    name: str = ""
    url: str = ""


class _AnswerHtml(JsonRecord):
    """Gemini's answer."""

    html: str = ""


class _Activity(JsonRecord):
    """One entry of the log. Its title is a label in the account's language, and then the prompt."""

    title: str = ""
    time: Time = None
    written_time: str = ""  # from the HTML form, as a person of that language writes it
    title_url: str = Field(default="", alias="titleUrl")
    details: tuple[_ActivityLink, ...] = ()
    subtitles: tuple[_ActivityLink, ...] = ()
    answers: tuple[_AnswerHtml, ...] = Field(default=(), alias="safeHtmlItem")
    files: tuple[str | _ActivityLink, ...] = Field(default=(), alias="attachedFiles")
    recordings: tuple[str, ...] = Field(default=(), alias="audioFiles")
    picture: str = Field(default="", alias="imageFile")

    def chat_key(self) -> str:
        addresses = " ".join([self.title_url, *(detail.url or detail.name for detail in self.details)])
        return found[1] if (found := _LINK.search(addresses)) else ""

    def file_names(self) -> list[str]:
        """A file is stored under another name than it had, and may be listed in several places."""
        stored = [
            file if isinstance(file, str) else file.name for file in (*self.files, *self.recordings, self.picture)
        ]
        named = {
            line.url: line.name.removeprefix("-").strip()
            for line in self.subtitles
            if line.url and "://" not in line.url
        }
        return list(({name: name for name in stored if name} | named).values())

    def exchange(self, label: str) -> list[Node]:
        from . import takeout_html  # its libraries are slow to load

        # Whole seconds, as the HTML form has, so that both forms give the same messages.
        created = int(self.time or takeout_html.seconds(self.written_time))
        answer = paragraphs(*(takeout_html.markdown(answer.html) for answer in self.answers))
        if canvas := _CANVAS.match(self.title):
            text = paragraphs(self.title[canvas.end() :], *(line.name for line in self.subtitles))
            shown = Artifact(canvas[1], text=text, is_exact=True).shown()
            return [Node("assistant", paragraphs(shown, answer), created=created)]
        known = _KNOWN_LABEL.match(self.title)
        prompt = self.title.removeprefix(known[0] if known else label).strip()
        question = Node("user", paragraphs(prompt, *map(not_imported, self.file_names())), created=created)
        return [question, Node("assistant", answer, created=created)] if answer else [question]

    def is_message(self, label: str) -> bool:
        is_labelled = _KNOWN_LABEL.match(self.title) or (label and self.title.startswith(label))
        return bool(self.answers or is_labelled or _CANVAS.match(self.title))


class _GeminiChat(JsonRecord):
    """What `gathered` gives for one chat."""

    activities: tuple[_Activity, ...] = Field(alias="gemini_activities")
    label: str = ""


def _activity(entry: Any) -> _Activity | None:
    try:
        return checked(_Activity, entry)
    except ValueError:
        return None


class _Survey:
    """What a first reading of the log finds: its chats' sizes, and the label of its prompts."""

    def __init__(self, entries: Iterator[Any]) -> None:
        self.keys: list[str] = []  # for each entry, its chat's; empty where it stands alone
        self.sizes: Counter[str] = Counter()
        self.fault: AppError | None = None
        labels: Counter[str] = Counter()
        try:
            for entry in entries:
                activity = _activity(entry) or _Activity()
                self.keys.append(key := activity.chat_key())
                self.sizes[key] += len(str(entry)) if key else 0
                if activity.answers and not _KNOWN_LABEL.match(activity.title):
                    labels[found[0] if (found := _LIKELY_LABEL.match(activity.title)) else ""] += 1
        except AppError as error:
            self.fault = error
        # A label opens most prompts. Words that do not are the person's own.
        self.label = next((label for label, number in labels.items() if 2 * number > labels.total()), "")

    def readings(self) -> list[set[str]]:
        """The chats to gather in each further reading."""
        readings: list[set[str]] = [{""}]
        held = 0
        for key, size in self.sizes.items():
            if held and held + size > HELD_CHARACTERS:
                readings.append(set())
                held = 0
            if key:
                readings[-1].add(key)
                held += size
        return readings


def gathered(entries: Callable[[], Iterator[Any]], report: Report, limit: int) -> Iterator[tuple[Any, float]]:
    """The entries of each chat together, with the share of the log that is done."""
    survey = _Survey(entries())
    remaining = Counter(survey.keys)
    done = 0
    for key in [key for key, size in survey.sizes.items() if size > limit]:
        report.problems.append(f"Gemini's chat {key} was skipped: it is over {limit // 10**6} MB.")
        del survey.sizes[key]
    for wanted in survey.readings():
        held: dict[str, list[Any]] = {}
        for key, entry in zip(survey.keys, islice(entries(), len(survey.keys)), strict=False):
            if key not in wanted:
                continue
            done += 1
            remaining[key] -= 1
            if (activity := _activity(entry)) and not activity.is_message(survey.label):
                report.activities += 1
            else:  # also one that is damaged, for `read` to name
                held.setdefault(key, []).append(entry)
            if key in held and not (key and remaining[key]):
                yield {"gemini_activities": held.pop(key), "label": survey.label}, done / len(survey.keys)
    if survey.fault:
        raise survey.fault


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    found = checked(_GeminiChat, data)
    exchanges = [activity.exchange(found.label) for activity in reversed(found.activities)]
    times = [exchange[0].created for exchange in exchanges]
    if not times:
        raise ValueError("it has no messages")
    if all(times):
        exchanges.sort(key=lambda exchange: exchange[0].created)
    first = found.activities[-1]
    chat = Chat(created=min(filter(None, times), default=0), updated=max(times))
    chat.id = stable_id("gemini", first.chat_key() or [times[0] or exchanges[0][-1].content, first.title.split()])
    if canvas := _CANVAS.match(first.title):
        chat.title = title_from(canvas[1])
    for exchange in exchanges:
        for node in exchange:
            node.parent = chat.leaf
            chat.add(node)
    return chat
