"""Whisper on real voices."""

from dataclasses import replace

import numpy as np
import pytest

import voices
from cutaway_engine import SAMPLE_RATE, ModelError, ModelTooLargeError, RequestError, SpeechOptions
from cutaway_engine.models import manager
from cutaway_engine.speech import features, transcribe
from cutaway_engine.speech.voice import VoiceMap
from support import on_engine, request

OPTIONS = SpeechOptions(model=voices.WHISPER)


def segments_of(engine, *blocks, **options):
    return [
        segment for heard in engine.transcribe(blocks, replace(OPTIONS, **options)) for segment in heard.segments
    ]


def text_of(segments):
    return "".join(segment.text for segment in segments)


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_is_that_of_transformers(bands):
    from transformers import WhisperFeatureExtractor

    samples = voices.noises(3)["waves"][:-77]
    theirs = WhisperFeatureExtractor(bands)(samples, sampling_rate=SAMPLE_RATE)["input_features"][0]
    np.testing.assert_allclose(features.log_mel(samples, bands).T, theirs, atol=1e-4)


def test_a_long_recording_neither_repeats_nor_skips_and_its_times_are_true(whisper):
    named = voices.sentences(9)
    clips = [voices.clip(name) for name, _ in named]
    sound = voices.joined([voices.silence(33), *clips])
    segments = segments_of(whisper, *np.array_split(sound, 57))
    wanted = " ".join(text for _, text in named)
    assert len(sound) > 64 * SAMPLE_RATE
    assert voices.word_errors(wanted, text_of(segments)) <= 0.1 * len(voices.words(wanted))
    assert abs(len(voices.words(text_of(segments))) - len(voices.words(wanted))) <= 2
    assert segments[0].start == pytest.approx(33.4, abs=0.7)
    assert segments[-1].end == pytest.approx(len(sound) / SAMPLE_RATE, abs=1.5)
    assert [segment.start for segment in segments] == sorted(segment.start for segment in segments)


def test_a_stretch_that_the_model_passes_over_is_heard_again(whisper, monkeypatch):
    whole = transcribe._segments
    monkeypatch.setattr(transcribe, "_segments", lambda *given: list(whole(*given))[:1])
    sound = voices.joined([voices.clip("all-circuits-busy-now"), voices.clip("agent-pass")], gap=2)
    assert {"circuits", "password"} <= set(voices.words(text_of(segments_of(whisper, sound))))


def test_silence_and_noise_give_no_words(whisper):
    heard = {name: text_of(segments_of(whisper, sound)) for name, sound in voices.noises(12).items()}
    assert len(heard) == 10 and set(heard.values()) == {""}


def test_steady_noise_never_reaches_the_model_but_a_faint_voice_in_it_does(whisper):
    noises = voices.noises(5)
    assert [
        name for name in ("white", "pink", "brown", "hum", "beeps") if VoiceMap(noises[name]).first() is not None
    ] == []
    voice = voices.clip("agent-pass") / 100
    noisy = voice + noises["pink"][: len(voice)] * voice.std() / noises["pink"].std() / 2
    assert VoiceMap(noisy).seconds(0, 3000) > 1


def test_a_voice_has_a_pitch_and_clatter_has_none():
    maps = [VoiceMap(sound) for sound in (voices.clip("agent-pass"), voices.noises(12)["typing"])]
    assert [(voice.first() is not None, voice.has_pitch(voice.frames)) for voice in maps] == [
        (True, True),
        (True, False),
    ]


def test_the_language_is_found_or_given(whisper):
    assert whisper.transcribe([voices.clip("agent-alreadyon", "fr")], OPTIONS).result().language == "fr"
    with pytest.raises(RequestError, match="does not know the language “tlh”"):
        segments_of(whisper, voices.silence(1), language="tlh")


def test_a_chat_model_cannot_hear(whisper, tiny_model):
    with pytest.raises(ModelError, match="cannot hear"):
        whisper.prepare_speech(str(tiny_model())).result()


def test_it_counts_in_the_budget_and_gives_way_to_a_reply(whisper, start, tiny_model, monkeypatch):
    engine = start(tiny_model())
    options = replace(OPTIONS, model=str(whisper.library.locate(voices.WHISPER)), owner="background")
    limit = on_engine(engine, lambda loaded: loaded.admission.limit_bytes)
    hearing = engine.transcribe([voices.clip("agent-pass")], options)
    next(iter(hearing))
    use = engine.memory().result()
    assert 1.5e8 < use.speech_bytes < limit - on_engine(engine, lambda loaded: loaded.admission.limit_bytes)

    steps = []
    monkeypatch.setattr(transcribe.Transcription, "steps", lambda *_: (steps.append(1) for _ in iter(int, 1)))
    endless = engine.transcribe([], options)
    during = []
    publish = type(endless)._publish
    monkeypatch.setattr(
        type(endless), "_publish", lambda job, event: during.append(len(steps)) or publish(job, event)
    )
    engine.generate(request("Hello", max_tokens=20)).result()
    endless.stop()
    assert len(during) > 5 and len(set(during)) == 1

    with monkeypatch.context() as patched:
        patched.setattr(manager, "SPEECH_IDLE_SECONDS", 0)
        on_engine(engine, lambda _: engine._jobs.models.tend())
    assert engine.memory().result().speech_bytes == 0
    assert on_engine(engine, lambda loaded: loaded.admission.limit_bytes) == limit
    monkeypatch.setattr("cutaway_engine.models.speech.needed_bytes", lambda _: 10**12)
    with pytest.raises(ModelTooLargeError, match="Choose a smaller speech model"):
        engine.transcribe([], options).result()
