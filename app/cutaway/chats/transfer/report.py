"""What came of an import, and how it is said."""

from dataclasses import dataclass, field

from ...text.wording import count


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + "…" * (len(names) > 5)


@dataclass(slots=True)
class Report:
    """What came of an import."""

    added: int = 0
    extended: int = 0  # already here, and given the messages that they lacked
    known: int = 0
    projects: dict[str, bool] = field(default_factory=dict)  # by name, whether it is new here
    problems: list[str] = field(default_factory=list)
    attachments: int = 0  # left out, each with a line in its message that says so
    edits: int = 0  # to canvases and artifacts, that could not be applied; marked in the same way
    activities: int = 0  # entries of Gemini's log that are not prompts
    passed_over: list[str] = field(default_factory=list)  # files that hold no conversations
    unopened: list[str] = field(default_factory=list)  # ZIPs beside an export's conversations

    @property
    def failed(self) -> bool:
        return bool(self.problems) and not (self.added or self.extended or self.known or self.projects)

    def summary(self) -> str:
        counts = {"updated": self.extended, "already here": self.known, "skipped": len(self.problems)}
        rest = "".join(f", {number:,} {name}" for name, number in counts.items() if number)
        sentences = [f"Imported {count(self.added, 'chat')}{rest}."]
        if added := sum(self.projects.values()):
            sentences.append(f"Added {count(added, 'project')}.")
            sentences += ["Chats that were here already stay where they are."] * bool(self.known or self.extended)
        if names := [f"“{name}”" for name, is_new in self.projects.items() if not is_new and self.added]:
            sentences.append(f"Kept the instructions and files that you have in {_listed(names)}.")
        if self.attachments:
            sentences.append(f"Left out {count(self.attachments, 'attachment')}, marked in their messages.")
        if self.edits:
            sentences.append(f"Could not apply {count(self.edits, 'edit')} to documents, marked in their messages.")
        if self.activities:
            sentences.append(f"Left out {count(self.activities, 'Gemini record')} of other activity than prompts.")
        if names := self.passed_over:
            sentences.append(f"Passed over {count(len(names), 'file')} with no conversations: {_listed(names)}.")
        if names := self.unopened:
            sentences.append(f"Did not open {count(len(names), 'ZIP')} beside the conversations: {_listed(names)}.")
        return " ".join(sentences)
