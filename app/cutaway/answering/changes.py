"""What a turn tells of itself between the engine's events."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Changed:
    """Messages came or changed, other than by a token."""

    activity: str = ""  # what is being done from now on, while the model is not at work
    fraction: float | None = None  # and how much of it is done
    warning: str = ""
    sign_in: str = ""  # the MCP server that the warning is about, if signing in to it is the way out
    next_round: bool = False
