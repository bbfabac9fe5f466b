"""One window of sound as tokens: its language, and then phrases between pairs of times."""

import zlib
from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from ..speech_events import SpeechOptions
from .tokens import WhisperTokens
from .whisper import DecoderCache, KeysAndValues, Whisper

_LATEST_FIRST_TIME = 50  # a second. A window is made to begin just before its first voice
_MOST_COMPRESSIBLE = 2.4  # text that shrinks by more is going round in a circle
_CHECK_EVERY = 16  # tokens


@dataclass(slots=True)
class Decoded:
    """The tokens that were chosen, with the log of each one's probability."""

    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    is_whole: bool = False  # the model ended it


def _log_total(logits: np.ndarray) -> float:
    top = float(logits.max())
    return top + float(np.log(np.exp(logits - top).sum())) if top > -np.inf else top


def compression_ratio(text: str) -> float:
    return len(text.encode()) / len(zlib.compress(text.encode()))


def first_impression(model: Whisper, sound: list[KeysAndValues]) -> tuple[float, dict[str, float]]:
    """The probability that there are no words, and that of each language if there are."""
    ids = model.tokens
    logits = model.logits([ids.start], DecoderCache(sound))
    no_speech = float(np.exp(logits[ids.no_speech] - _log_total(logits)))
    if not ids.languages:
        return no_speech, {"en": 1.0}
    spoken = logits[list(ids.languages.values())]
    return no_speech, dict(zip(ids.languages, np.exp(spoken - _log_total(spoken)).tolist(), strict=True))


def _keep_to_the_format(logits: np.ndarray, written: list[int], ids: WhisperTokens) -> None:
    """A phrase opens with a time and closes with a later one, as in Whisper's training."""
    logits[ids.suppressed] = -np.inf
    logits[ids.end + 1 : ids.first_time] = -np.inf
    if not written:
        logits[: ids.first_time] = -np.inf
        logits[ids.first_time + _LATEST_FIRST_TIME + 1 :] = -np.inf
        return
    latest = max(written)
    if written[-1] < ids.first_time:
        logits[ids.first_time : latest + 1] = -np.inf
    elif len(written) == 1 or written[-2] >= ids.first_time:  # a phrase has just opened
        logits[ids.first_time :] = -np.inf
    else:
        logits[: ids.end] = -np.inf
        logits[ids.first_time : latest] = -np.inf
    # A time's probability is spread over its neighbours, so they count together.
    if _log_total(logits[ids.first_time :]) > logits[: ids.first_time].max():
        logits[: ids.first_time] = -np.inf


def decode(
    model: Whisper, sound: list[KeysAndValues], language: str, options: SpeechOptions
) -> Generator[None, None, Decoded]:
    """A token at each step. It gives up on a loop, and when the decoder is full."""
    ids = model.tokens
    task = [ids.languages[language], ids.transcribe] if ids.languages else []
    unread = [*ids.before_start(options.prompt), ids.start, *task]
    cache = DecoderCache(sound)
    noise = np.random.default_rng()
    decoded = Decoded()
    while len(cache) + len(unread) < ids.places:
        logits = model.logits(unread, cache)
        _keep_to_the_format(logits, decoded.tokens, ids)
        drawn = logits + options.temperature * noise.gumbel(size=len(logits)) if options.temperature else logits
        if (token := int(drawn.argmax())) == ids.end:
            decoded.is_whole = compression_ratio(ids.text(decoded.tokens)) <= _MOST_COMPRESSIBLE
            break
        decoded.tokens.append(token)
        decoded.logprobs.append(float(logits[token]) - _log_total(logits))
        is_due = len(decoded.tokens) % _CHECK_EVERY == 0
        if is_due and compression_ratio(ids.text(decoded.tokens)) > _MOST_COMPRESSIBLE:
            break
        unread = [token]
        yield None
    return decoded
