"""Failures a user can act on. Each message names the cause and the way out; anything else is a bug."""


class EngineError(Exception):
    """An expected failure, with a message fit to show as it is."""


class RequestError(EngineError):
    """The request is malformed, or the model's template refuses it."""


class TooLongError(RequestError):
    """What must stay in the window is larger than the window."""

    @classmethod
    def of_prompt(cls, tokens: int, most: int) -> "TooLongError":
        """Agents know these words, and shorten their history when they read them."""
        return cls(f"prompt is too long: {tokens} tokens > {most} maximum. Shorten it, or choose a larger window.")


class ModelError(EngineError):
    """The model cannot be found, read or run."""


class ModelTooLargeError(ModelError):
    """The model does not fit in this machine's memory."""


class GatedModelError(ModelError):
    """The model's publisher asks for an account that has accepted its terms."""


class NetworkError(EngineError):
    """A download failed or was not allowed."""
