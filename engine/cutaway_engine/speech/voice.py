"""Where in a sound somebody may be speaking.

Whisper writes words for silence and noise too, and is often sure of them. So the signal is asked first.
Speech rises above the background and falls back several times a second, and its spectrum keeps changing shape.
A hiss or a hum never rises, a click is too short, and a gust or a beep keeps one shape.
"""

import numpy as np

from .features import FRAMES_A_SECOND, HOP, mel_power

_BANDS = 40
_VOICE_BANDS = slice(1, 30)  # about 100 to 3,600 Hz, which a telephone carries too
_QUIETEST = 1e-9  # a band's power in the last bit of 16
_RISE_DB = 5.5
_SHORTEST_SOUND = 12  # frames
_LEAST_CHANGE_DB = 2.2
_PITCH_FRAME = 640  # samples
_PERIODS = slice(40, 270)  # in samples: 400 down to 60 Hz
_PERIODIC = 0.55  # a frame's likeness to itself one period later. Vowels have about 0.8, and clatter 0.3


def _smoothed(values: np.ndarray, frames: int) -> np.ndarray:
    padded = np.pad(values, [(frames // 2, frames // 2)] + [(0, 0)] * (values.ndim - 1), "edge")
    means: np.ndarray = np.lib.stride_tricks.sliding_window_view(padded, frames, axis=0).mean(axis=-1)
    return means


def _runs(is_set: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False))
    return [(start, end) for start, end in edges.reshape(-1, 2).tolist()]


def _changes_shape(levels: np.ndarray) -> bool:
    """Whether some bands get louder as others get quieter, within one sound."""
    shapes = levels - levels.mean(axis=1, keepdims=True)
    return bool(np.median(np.abs(shapes - np.median(shapes, axis=0)), axis=0).max() * 1.5 > _LEAST_CHANGE_DB)


class VoiceMap:
    """For each frame of a stretch of sound, how far it stands above the background, and whether it may be speech."""

    def __init__(self, samples: np.ndarray) -> None:
        self._samples = samples
        self.frames = len(samples) // HOP
        self.is_voice = np.zeros(self.frames, bool)
        self._rise = np.zeros(self.frames)
        if self.frames < _SHORTEST_SOUND:
            return
        power = mel_power(samples, _BANDS)[:, _VOICE_BANDS] + _QUIETEST
        levels = 10 * np.log10(_smoothed(_smoothed(power, 7).T, 3).T)
        above = levels - np.percentile(levels, 10, axis=0)
        self._rise = np.sort(above)[:, -above.shape[1] // 3 :].mean(axis=1)
        for start, end in _runs(self._rise > _RISE_DB):
            if end - start >= _SHORTEST_SOUND and _changes_shape(levels[start:end]):
                self.is_voice[start:end] = True

    def first(self) -> int | None:
        return int(self.is_voice.argmax()) if self.is_voice.any() else None

    def seconds(self, start: int, end: int) -> float:
        """Of voice, between two frames."""
        return int(self.is_voice[start:end].sum()) / FRAMES_A_SECOND

    def has_pitch(self, end: int) -> bool:
        """Whether the voice before this frame has vowels. Clatter has none, and nor has a whisper."""
        rises = np.pad(np.diff(self._samples), _PITCH_FRAME // 2)
        frames = np.lib.stride_tricks.sliding_window_view(rises, _PITCH_FRAME)[::HOP][:end][self.is_voice[:end]]
        power = np.abs(np.fft.rfft(frames * np.hanning(_PITCH_FRAME), 1024)[:, :100]) ** 2  # up to 1,500 Hz
        likeness = np.fft.irfft(power, 1024)
        return bool((likeness[:, _PERIODS].max(axis=1) > _PERIODIC * likeness[:, 0]).sum() > len(frames) / 10)

    def pause(self, start: int, end: int, frames: int = 31) -> int:
        """The middle of the quietest run of so many frames, between two."""
        return start + int(_smoothed(self._rise, frames)[start:end].argmin())
