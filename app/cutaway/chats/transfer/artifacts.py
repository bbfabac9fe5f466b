"""Documents that a model wrote beside a chat and then edited: ChatGPT's canvases and Claude's artifacts.

An export holds the first text and the edits. Each reply is given the whole text as it then stood.
"""

from dataclasses import dataclass, replace

from .fields import fenced, paragraphs

NOT_APPLIED = "[An edit that could not be applied"
MAX_CHARACTERS = 2 * 10**6  # of an edited document
MAX_EDITED_CHARACTERS = 50 * 10**6  # of all the versions in one conversation


@dataclass(frozen=True, slots=True)
class Artifact:
    """One version of a document."""

    title: str = ""
    language: str = ""
    text: str = ""
    is_exact: bool = False  # every edit up to this version is in it

    def shown(self) -> str:
        body = self.text if self.language == "markdown" else fenced(self.text, self.language)
        doubt = "" if self.is_exact else "[Earlier edits may be missing from this version]"
        return paragraphs(self.title and f"**{self.title}**", body, doubt)

    def missing(self, *new_texts: str) -> tuple["Artifact", str]:
        """The document after an edit that could not be applied, and what is shown for that edit."""
        mark = f"{NOT_APPLIED}{f' to {self.title}' if self.title else ''}]"
        return replace(self, is_exact=False), paragraphs(mark, *map(fenced, new_texts))


class EditAllowance:
    """Keeps many small edits of a long document from filling the memory with its versions."""

    def __init__(self) -> None:
        self._characters = MAX_EDITED_CHARACTERS

    def covers(self, text: str) -> bool:
        self._characters -= len(text)
        return self._characters >= 0 and len(text) <= MAX_CHARACTERS
