"""Tokens with their probabilities, in the shape that OpenAI and Ollama share."""

from collections.abc import Iterable

from cutaway_engine import Logprob, Token

from .wire import Json


def _entry(entry: Logprob, unknown_bytes: list[int] | None) -> Json:
    piece_bytes = unknown_bytes if "\ufffd" in entry.piece else list(entry.piece.encode())
    return {"token": entry.piece, "id": entry.id, "logprob": entry.logprob, "bytes": piece_bytes}


def entries_of(tokens: Iterable[Token], unknown_bytes: list[int] | None = None) -> list[Json]:
    """`unknown_bytes` stands for those of a token that is only part of a character."""
    return [
        _entry(token.logprob, unknown_bytes)
        | {"top_logprobs": [_entry(other, unknown_bytes) for other in token.top_logprobs]}
        for token in tokens
        if token.logprob
    ]
