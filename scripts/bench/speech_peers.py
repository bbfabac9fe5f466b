"""The peers' side of speech.py, which runs this with a Python that has torch, transformers and faster-whisper.

Usage: PYTHON scripts/bench/speech_peers.py PEER MODEL_FOLDER SOUNDS.npz
It prints, for each sound, its text, its tokens and the seconds that it took.
"""

import json
import os
import sys
import tempfile
import time

import numpy as np


def transformers(folder):
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained(folder)
    model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()

    def hear(samples):
        # Past a window, with the thresholds and fallbacks that its documentation gives for long sound.
        is_long = len(samples) > 480_000
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        given = processor(samples, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True, **whole)
        careful = {
            "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
            "compression_ratio_threshold": 1.35,
            "logprob_threshold": -1.0,
            "no_speech_threshold": 0.6,
            "condition_on_prev_tokens": False,
        }
        more = careful if is_long else {"force_unique_generate_call": True}
        with torch.inference_mode():
            tokens = model.generate(**given, language="en", task="transcribe", return_timestamps=True, **more)[0]
        return processor.decode(tokens, skip_special_tokens=True), tokens.tolist()

    return hear


def faster_whisper(folder, is_batched):
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    with tempfile.TemporaryDirectory() as converted:
        TransformersConverter(folder, copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(
            converted, force=True
        )
        model = WhisperModel(converted, compute_type="int8", cpu_threads=os.cpu_count())
    model = BatchedInferencePipeline(model) if is_batched else model

    def hear(samples):
        segments, _ = model.transcribe(samples, language="en", beam_size=1, condition_on_previous_text=False)
        return "".join(segment.text for segment in segments), []

    return hear


def main(peer, folder, sounds):
    hear = transformers(folder) if peer == "transformers" else faster_whisper(folder, peer.endswith("batched"))
    sounds = np.load(sounds)
    hear(sounds[sounds.files[0]][:32_000])
    results = []
    for samples in sounds.values():
        started = time.perf_counter()
        results.append((*hear(samples), time.perf_counter() - started))
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
