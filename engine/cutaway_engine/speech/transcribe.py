"""Sound of any length as segments, a window at a time.

A window ends in a pause, so no word is split and none is heard twice. Where the model passes over a stretch that
holds a voice, the next window begins there. Only two windows of samples are held at once.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np

from ..jobs.steps import POLL_SECONDS, Step, Steps, Until
from ..speech_events import SAMPLE_RATE, Heard, Segment, SpeechOptions
from .decoding import Decoded, decode, first_impression
from .features import FRAMES_A_SECOND, HOP, WINDOW_FRAMES
from .tokens import WhisperTokens
from .voice import VoiceMap
from .whisper import Whisper

# In frames, which are hundredths of a second.
_LEAD_IN = 30
_LONGEST_LEAD_IN = 100
_SHORTEST_WINDOW = 400
_NEAR = 30
_MISSED_SECONDS = 1.5  # of voice outside every segment
_TELLING_SECONDS = 4.0  # of voice, from which a change of language is believed
_SURE_OF_LANGUAGE = 0.8
_NO_SPEECH = 0.6
_SOME_LANGUAGE = 0.55
_FEWEST_BYTES = 3  # of text for a second of voice. Talk has about 15
_UNSURE = -1.5  # mean log-probability
_SURE = -0.4


class _Samples:
    """The sound from some point on. It is read on a thread of its own, so that a slow disk holds up no reply."""

    def __init__(self, sound: Iterable[np.ndarray]) -> None:
        self._blocks = iter(sound)
        self._held = np.zeros(0, np.float32)
        self.start = 0  # the frame at which what is held begins
        self.is_at_end = False

    def _read(self) -> None:
        blocks = [self._held]
        size = len(self._held)
        while size <= 2 * WINDOW_FRAMES * HOP and not self.is_at_end:
            if (block := next(self._blocks, None)) is None:
                self.is_at_end = True
            else:
                blocks.append(np.nan_to_num(np.asarray(block, np.float32), posinf=0, neginf=0))
                size += len(block)
        self._held = np.concatenate(blocks)

    @property
    def goes_on(self) -> bool:
        """Past the next window."""
        return len(self._held) > WINDOW_FRAMES * HOP

    def window(self) -> Generator[Step, None, np.ndarray]:
        if not (self.goes_on or self.is_at_end):
            reader = ThreadPoolExecutor(1, "cutaway-sound")
            reading = reader.submit(self._read)
            reader.shutdown(wait=False)
            while not wait([reading], POLL_SECONDS).done:
                yield Until(reading.done)
            reading.result()
        return self._held[: WINDOW_FRAMES * HOP]

    def advance(self, frames: int) -> None:
        self._held = self._held[frames * HOP :]
        self.start += frames


def _frame(seconds: float) -> int:
    return round(seconds * FRAMES_A_SECOND)


def _segments(decoded: Decoded, ids: WhisperTokens, seconds: float) -> Iterator[Segment]:
    """With times from the window's start. A last phrase that was left open runs to its end."""
    times = [
        (place, (token - ids.first_time) / 50)
        for place, token in enumerate(decoded.tokens)
        if token >= ids.first_time
    ]
    for (first, start), (last, end) in zip(times, [*times[1:], (len(decoded.tokens), seconds)], strict=True):
        tokens = decoded.tokens[first + 1 : last]
        if any(map(str.isalnum, text := ids.text(tokens))):
            logprob = float(np.mean(decoded.logprobs[first + 1 : last]))
            yield Segment(
                start=min(start, seconds), end=min(end, seconds), text=text, tokens=tuple(tokens), logprob=logprob
            )


def _before_a_gap(segments: list[Segment], voice: VoiceMap, end: int) -> tuple[list[Segment], int]:
    """The segments up to the first stretch of voice that the model passed over, and the frame to go on from."""
    for count, segment in enumerate(segments, start=1):
        gap_start = _frame(segment.end)
        gap_end = _frame(segments[count].start) if segments[count:] else end
        if gap_start > _NEAR and voice.seconds(gap_start, gap_end) > _MISSED_SECONDS:
            return segments[:count], voice.pause(gap_start - _NEAR, gap_start + _NEAR, 11)
    return segments, end


def _placed(segment: Segment, offset: float, last: float) -> Segment:
    """With times from the sound's start. It ends by `last`, where the next window begins, so that none overlap."""
    start, end = (round(min(time, last) + offset, 2) for time in (segment.start, segment.end))
    return replace(segment, start=start, end=end)


class Transcription:
    """One sound on its way through a model."""

    def __init__(self, model: Callable[[], Whisper], options: SpeechOptions) -> None:
        """The `model` is asked for anew for each window, since it gives up its memory when a chat model loads."""
        self._model = model
        self._options = options
        tokens = model().tokens
        self._language = tokens.language_named(options.language) if options.language else ""
        self._spoken: Counter[str] = Counter()  # characters, by language

    def _choose_language(self, likely: dict[str, float], seconds: float) -> str:
        """People change language within a recording, but a few words are easily taken for another."""
        best = max(likely, key=likely.__getitem__)
        is_telling = seconds >= _TELLING_SECONDS and likely[best] >= _SURE_OF_LANGUAGE
        if not self._options.language and (is_telling or not self._spoken):
            self._language = best
        return self._language

    def _hear(
        self, samples: np.ndarray, voice: VoiceMap, end: int
    ) -> Generator[Step, None, tuple[list[Segment], int]]:
        """The segments of the samples up to frame `end` or an earlier one, and that frame."""
        model = self._model()
        sound = yield from model.encode(samples[: end * HOP])
        no_speech, likely = first_impression(model, sound)
        # Music and clatter are in no language that the model knows. The largest models show that, and nothing else.
        is_foreign = max(likely.values()) < _SOME_LANGUAGE
        if is_foreign and (no_speech > _NO_SPEECH or not voice.has_pitch(end)):
            return [], end
        language = self._choose_language(likely, voice.seconds(0, end))
        decoded = yield from decode(model, sound, language, self._options)
        if not decoded.is_whole and end > _SHORTEST_WINDOW:  # the model seldom loses its way in a shorter one
            return (yield from self._hear(samples, voice, voice.pause(end // 3, end * 2 // 3)))
        is_sparse = len(model.tokens.text(decoded.tokens).encode()) < _FEWEST_BYTES * voice.seconds(0, end)
        is_unsure = np.mean(decoded.logprobs) < (_SURE if is_sparse or no_speech > _NO_SPEECH else _UNSURE)
        if is_unsure or (is_sparse and is_foreign) or not decoded.is_whole:
            return [], end
        segments = [
            replace(segment, no_speech=no_speech)
            for segment in _segments(decoded, model.tokens, end / FRAMES_A_SECOND)
            if voice.seconds(max(_frame(segment.start) - _NEAR, 0), _frame(segment.end) + _NEAR)
        ]
        return _before_a_gap(segments, voice, end)

    def steps(self, sound: Iterable[np.ndarray]) -> Steps:
        held = _Samples(sound)
        while (voice := VoiceMap(samples := (yield from held.window()))).frames:
            first = voice.first()
            segments: list[Segment] = []
            if first is None:  # a word may be beginning at the very end
                done = voice.frames - _LEAD_IN * held.goes_on
            elif first > _LONGEST_LEAD_IN:
                done = first - _LEAD_IN
            else:
                end = voice.pause(voice.frames * 3 // 4, voice.frames - _NEAR) if held.goes_on else voice.frames
                segments, done = yield from self._hear(samples, voice, end)
            offset = held.start * HOP / SAMPLE_RATE
            placed = [_placed(segment, offset, done / FRAMES_A_SECOND) for segment in segments]
            self._spoken += Counter({self._language: sum(len(segment.text) for segment in segments)})
            held.advance(done)
            language = max(self._spoken, key=self._spoken.__getitem__, default="")
            yield Heard(
                segments=tuple(placed),
                seconds=held.start / FRAMES_A_SECOND,
                language=language,
                unclear_seconds=0 if segments else voice.seconds(0, done),
            )
