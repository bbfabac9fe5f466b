"""Whisper here against transformers and faster-whisper, on real voices. For docs/performance.md.

Usage: .venv/bin/python scripts/bench/speech.py PEERS_PYTHON [MODEL...]
PEERS_PYTHON has torch, transformers and faster-whisper. The voices are Debian's asterisk-core-sounds-en and -en-wav.
The two default models take over 20 minutes together on two cores, so name one at a time there.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from cutaway.sound.recording import SoundFile
from cutaway.storage import paths
from cutaway_engine import SAMPLE_RATE, Engine, SpeechOptions, detect_device

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
import voices

CLIPS = 50


def hear(engine, model, blocks):
    started = time.perf_counter()
    job = engine.transcribe(blocks, SpeechOptions(model=model, language="en"))
    return "".join(segment.text for heard in job for segment in heard.segments), [], time.perf_counter() - started


def peer(python, name, folder, sounds):
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *sounds)
        command = [python, Path(__file__).with_name("speech_peers.py"), name, folder, file.name]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def greedy_tokens(folder, clips):
    """Of each clip as it is, with nothing trimmed or dropped."""
    from cutaway_engine.models import speech
    from cutaway_engine.speech.decoding import decode

    def last(steps):
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    model = speech.load(Path(folder))
    options = SpeechOptions(model=folder)
    return model.tokens, [last(decode(model, last(model.encode(clip)), "en", options)).tokens for clip in clips]


def compare(engine, python, model, folder):
    named = voices.sentences(CLIPS)
    texts = [text for _, text in named]
    clips = [voices.clip(name) for name, _ in named]
    sounds = [*clips, voices.joined(clips)]
    total = len(voices.words(" ".join(texts)))
    hear(engine, model, [clips[0]])
    results = {"Cutaway": [hear(engine, model, [sound]) for sound in sounds]}
    for name in ("transformers", "faster-whisper int8", "faster-whisper int8, batched"):
        results[name] = peer(python, name, folder, sounds)
    print(f"{model}: {CLIPS} clips, {total} words, {len(sounds[-1]) / SAMPLE_RATE:.0f} s when joined")
    for name, (*apart, whole) in results.items():
        errors = sum(voices.word_errors(text, heard) for text, (heard, _, _) in zip(texts, apart, strict=True))
        print(
            f"  {name}: apart {errors / total:.1%} in {sum(seconds for *_, seconds in apart):.1f} s, "
            f"joined {voices.word_errors(' '.join(texts), whole[0]) / total:.1%} in {whole[2]:.1f} s"
        )
    ids, ours = greedy_tokens(folder, clips)
    theirs = [
        [token for token in tokens if not ids.end <= token < ids.first_time]
        for _, tokens, _ in results["transformers"]
    ]
    print(
        f"  the same greedy tokens as transformers: {sum(a == b for a, b in zip(ours, theirs, strict=False))} clips"
    )
    print(
        "  words in 40 s of:", {name: hear(engine, model, [sound])[0] for name, sound in voices.noises(40).items()}
    )


def growth(engine, model):
    minute = voices.joined(voices.clip(name) for name, _ in voices.sentences(CLIPS))[: 60 * SAMPLE_RATE]
    for minutes in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            file = voices.save(Path(scratch, "talk.m4a"), *[minute] * minutes)
            listening = threading.Thread(target=hear, args=(engine, model, SoundFile(file).samples()))
            started = time.perf_counter()
            listening.start()
            peak = 0
            while listening.join(0.05) or listening.is_alive():
                peak = max(peak, psutil.Process().memory_info().rss)
            print(f"  {minutes} min: {time.perf_counter() - started:.1f} s, at most {peak / 1e6:.0f} MB")


def main(python, *models):
    detect_device()
    for model in models or ("openai/whisper-tiny", "openai/whisper-base"):
        with Engine(paths.models_dir()) as engine:
            folder = engine.prepare_speech(model).result().folder
            hear(engine, model, [voices.clip("activated")])
            growth(engine, model)
            compare(engine, python, model, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
