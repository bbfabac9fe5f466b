"""Choosing among given answers by scoring them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cutaway_engine import Engine, Loaded, Message, Request, Weighed

from ..errors import AppError
from ..waiting import NEVER, Cancel

MOST_CHOICES = 200


def log_total(logs: Sequence[float]) -> float:
    highest = max(logs)
    return highest + math.log(sum(math.exp(value - highest) for value in logs))


@dataclass(frozen=True, slots=True)
class Decision:
    """A question, and the answers that it may have."""

    question: str
    choices: tuple[str, ...]

    def __post_init__(self) -> None:
        if (
            not 2 <= len(self.choices) <= MOST_CHOICES
            or len(set(self.choices)) < len(self.choices)
            or "" in self.choices
        ):
            raise AppError(f"A decision needs 2 to {MOST_CHOICES} choices, all different and none empty.")

    def index_of(self, label: str) -> int:
        """A spreadsheet may have changed a label's case, as it does to true and false."""
        alike = [choice for choice in self.choices if choice.casefold() == label.strip().casefold()]
        if label not in self.choices and len(alike) != 1:
            raise AppError(f"“{label}” is not one of the choices, which are: {', '.join(self.choices)}.")
        return self.choices.index(label if label in self.choices else alike[0])

    def _spellings(self) -> dict[str, int]:
        """A model tends to open with a capital, whatever it is shown."""
        spellings = {choice: place for place, choice in enumerate(self.choices)}
        for place, choice in enumerate(self.choices):
            spellings.setdefault(choice[0].upper() + choice[1:], place)
        return spellings

    def weigh(
        self, engine: Engine, model: Loaded, text: str, cancel: Cancel = NEVER
    ) -> tuple[list[float], Weighed]:
        """Each choice's log-probability among the choices. The question comes first, so that it is read only once."""
        listed = "\n".join(self.choices)
        shared = f"{self.question}\nAnswer with exactly one of these, and nothing else:\n{listed}".strip()
        messages = (
            Message("system", shared),
            Message("user", text if model.has_template else f"{text}\nAnswer:\n"),
        )
        spellings = self._spellings()
        request = Request(messages=messages, chat="decisions", private=True)
        weighed = cancel.result(engine.weigh(request, list(spellings)))
        pairs = list(zip(spellings.values(), weighed.logprobs, strict=True))
        logs = [
            log_total([value for owner, value in pairs if owner == place]) for place in range(len(self.choices))
        ]
        whole = log_total(logs)
        return [value - whole for value in logs], weighed
