"""Real voices with their texts, from Debian's asterisk-core-sounds, and sounds that hold no words."""

import gzip
import random
import re
from pathlib import Path

import av
import numpy as np

from cutaway.sound.recording import SoundFile
from cutaway_engine import SAMPLE_RATE

SOUNDS = Path("/usr/share/asterisk/sounds")
WHISPER = "openai/whisper-tiny"


def clip_file(name, language="en"):
    return SOUNDS / language / f"{name}.wav"


def samples_of(file):
    return np.concatenate(list(SoundFile(file).samples()))


def clip(name, language="en"):
    return samples_of(clip_file(name, language))


def sentences(count, seed=0):
    """Names and texts of English clips. Those with digits or signs are left out, since they have many spellings."""
    listed = gzip.decompress(Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes())
    found = re.findall(r"^([\w-]+): ([A-Za-z ,.'?!]+)$", listed.decode(errors="replace"), re.MULTILINE)
    usable = [(name, text) for name, text in found if 6 <= len(text.split()) <= 50 and clip_file(name).exists()]
    return random.Random(seed).sample(usable, count)


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def joined(clips, gap=0.4):
    return np.concatenate([part for samples in clips for part in (samples, silence(gap))])


def words(text):
    return re.findall(r"[\w']+", text.lower())


def word_errors(wanted, heard):
    """The fewest words to change, add or drop."""
    heard = words(heard)
    costs = list(range(len(heard) + 1))
    for row, word in enumerate(words(wanted), start=1):
        before, costs = costs, [row]
        for place, other in enumerate(heard):
            costs.append(min(before[place] + (word != other), before[place + 1] + 1, costs[-1] + 1))
    return costs[-1]


def noises(seconds, seed=0):
    draw = np.random.default_rng(seed)
    size = seconds * SAMPLE_RATE
    time = np.arange(size) / SAMPLE_RATE

    def coloured(slope):
        spectrum = np.fft.rfft(draw.normal(size=size)) / np.fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(20) ** slope
        return (noise := np.fft.irfft(spectrum)) / noise.std() / 10

    knocks = np.convolve(draw.random(size) < 4 / SAMPLE_RATE, np.exp(-np.arange(1600) / 200), "same")
    sounds = {
        "silence": np.zeros(size),
        "faint hiss": coloured(0) / 100,
        "white": coloured(0),
        "pink": coloured(0.5),
        "brown": coloured(1),
        "hum": sum(np.sin(2 * np.pi * 50 * n * time) / n for n in range(1, 9)) / 10 + coloured(0) / 50,
        "waves": coloured(0.5) * (1.1 + np.sin(2 * np.pi * 0.3 * time)),
        "bursts": coloured(0) * (np.sin(2 * np.pi * time) > 0),
        "beeps": np.sin(2 * np.pi * 880 * time) / 4 * (time % 1 < 0.4),
        "typing": coloured(0) * (3 * knocks + 0.01),
    }
    return {name: sound.astype(np.float32) for name, sound in sounds.items()}


def save(file, *sounds, codec=None, rate=48_000, layout="stereo", with_video=False, **options):
    """In the format of its suffix."""
    with av.open(str(file), "w", **options) as container:
        if with_video:
            video = container.add_stream("mpeg4", 1, width=64, height=64)
        stream = container.add_stream(codec or container.default_audio_codec, rate, layout=layout)
        if with_video:
            container.mux([*video.encode(av.VideoFrame(64, 64, "yuv420p")), *video.encode()])
        written = 0
        for samples in sounds:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.rate = SAMPLE_RATE
            frame.pts = written
            written += len(samples)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file
