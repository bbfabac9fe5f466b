"""From samples to the log-mel spectrogram that Whisper was trained on."""

import functools

import numpy as np

from ..speech_events import SAMPLE_RATE

HOP = 160  # samples from one frame to the next
FRAMES_A_SECOND = SAMPLE_RATE // HOP
WINDOW_FRAMES = 30 * FRAMES_A_SECOND  # the encoder always takes this many
_FRAME = 400
_HANN = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
_LOG_STEP = np.log(6.4) / 27  # Slaney's mel scale is linear up to 1 kHz, which is 15 mels, and then has this step


@functools.cache
def mel_filters(bands: int) -> np.ndarray:
    """[frequencies, bands]: triangles of equal area."""
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / _LOG_STEP, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(_LOG_STEP * (mels - 15)))
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FRAME, 1 / SAMPLE_RATE)[:, None]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
    filters: np.ndarray = (triangles * 2 / (high - low)).astype(np.float32)
    return filters


def mel_power(samples: np.ndarray, bands: int) -> np.ndarray:
    """[frames, bands]"""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FRAME // 2, "reflect"), _FRAME)[::HOP]
    spectra = np.abs(np.fft.rfft(frames[: len(samples) // HOP] * _HANN)) ** 2
    power: np.ndarray = np.einsum(
        "tf,fb->tb", spectra, mel_filters(bands)
    )  # BLAS's threads would spin against ours
    return power


def log_mel(samples: np.ndarray, bands: int) -> np.ndarray:
    """Of at most a window of sound, which is filled up with silence."""
    size = min(len(samples) + _FRAME + HOP, WINDOW_FRAMES * HOP)  # every frame after that is silent
    power = mel_power(np.pad(samples, (0, size - len(samples))), bands)
    levels = np.log10(np.pad(power, [(0, WINDOW_FRAMES - len(power)), (0, 0)]).clip(1e-10))
    scaled: np.ndarray = (levels.clip(levels.max() - 8) + 4) / 4
    return scaled
