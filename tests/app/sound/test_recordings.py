"""Sound files, as samples and as documents, for commands and for the API."""

import json
import tempfile
from contextlib import closing

import numpy as np
import openai
import pytest

import voices
from cutaway.api.host import Host
from cutaway.api.server import ApiServer
from cutaway.documents import indexing, transcribing
from cutaway.documents.collections import Documents
from cutaway.errors import AppError
from cutaway.sound import recording
from cutaway.sound.recording import SoundFile
from cutaway.sound.transcript import RecordingTranscript, TimedPhrase, as_subrip, as_webvtt
from cutaway.text.markup.aloud import next_words
from cutaway.waiting import Cancel
from cutaway_engine import SAMPLE_RATE, SpeechOptions
from driving import files_holding

OPTIONS = SpeechOptions(model=voices.WHISPER)
TIME = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
TONE = (np.sin(2 * np.pi * 440 * TIME) / 2 * (TIME >= 2.5)).astype(np.float32)


def onset(samples):
    return np.argmax(np.abs(samples) > samples.max() / 3) / SAMPLE_RATE


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m4a", {}),
        ("a.mp3", {"rate": 44_100}),
        ("a.wav", {"rate": 8000, "layout": "mono"}),
        ("a.wav", {"codec": "pcm_s24le", "layout": "5.1"}),
        ("a.flac", {}),
        ("a.ogg", {"codec": "libopus"}),
        ("a.mp4", {"with_video": True}),
        ("a.MOV", {"with_video": True, "format": "mov"}),
        ("a.webm", {"container_options": {"live": "1"}}),
        ("really ogg.mp3", {"format": "ogg", "codec": "libopus"}),
    ],
)
def test_every_kind_gives_the_same_sound_at_the_same_time(tmp_path, name, options):
    file = voices.save(tmp_path / name, TONE, **options)
    sound = SoundFile(file)
    assert onset(np.concatenate(list(sound.samples()))) == pytest.approx(2.5, abs=0.06) and not sound.note
    assert onset(np.concatenate(list(SoundFile(file.read_bytes()).samples(2)))) == pytest.approx(0.5, abs=0.06)


def test_a_bad_file_is_refused_from_its_header_and_a_cut_one_is_read_as_far_as_it_goes(tmp_path, monkeypatch):
    whole = voices.save(tmp_path / "a.flac", TONE[::-1].copy(), TONE).read_bytes()
    for data in (b"", b"hello", voices.save(tmp_path / "a.m4a", TONE).read_bytes()[:3000]):
        with pytest.raises(AppError, match=r"a\.mp3 is damaged, or is not a recording" if data else "is empty"):
            SoundFile(data, "a.mp3")
    cut = SoundFile(whole[: len(whole) // 3])
    assert list(cut.samples()) and "though its header says 0:08" in cut.note
    monkeypatch.setattr(recording, "MOST_HOURS", 0.001)
    with pytest.raises(AppError, match="longer than"):
        SoundFile(whole)


def test_a_playlist_leads_to_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    voices.save(tmp_path / "other.wav", TONE)
    with pytest.raises(AppError, match="not a recording"):
        SoundFile(b"ffconcat version 1.0\nfile other.wav\n")


def test_subtitles():
    transcript = RecordingTranscript((TimedPhrase(0.5, 3661.9996, " a <b> --> c"),))
    assert as_subrip(transcript) == "1\n00:00:00,500 --> 01:01:02,000\na <b> → c\n\n"
    assert as_webvtt(transcript) == "WEBVTT\n\n00:00:00.500 --> 01:01:02.000\na &lt;b&gt; --&gt; c\n\n"


def test_what_is_read_aloud_is_the_same_however_the_reply_arrives():
    source = (
        "# Steps\n\nRun **this. Then** `rm -rf /*` and see [the docs. Here](https://a.b/c) [1]. "
        "Dr. Who has $x^2$ and 3.5 of `size`.\n\n```sh\necho no. no.\n```\n\n| A | B |\n|---|---|\n| one | two |\n\n- Last"
    )
    wanted = "steps run this then and see the docs here dr who has and 3 5 of size a b one two last"
    assert " ".join(voices.words(next_words(source, 0, is_whole=True)[0])) == wanted
    said = []
    done = 0
    for size in range(len(source) + 1):
        words, done = next_words(source[:size], done, is_whole=size == len(source))
        said += [words] if words else []
    assert " ".join(voices.words(" ".join(said))) == wanted
    assert len(said) > 4 and not set("".join(said)) & set("*`|#[]$")


def test_a_collection_cites_by_time_goes_on_after_a_stop_and_forgets(whisper, tmp_path, home):
    (folder := tmp_path / "memos").mkdir()
    sounds = (voices.clip("all-circuits-busy-now"), voices.silence(100), voices.clip("agent-pass"))
    file = voices.save(folder / "memo.m4a", *sounds, rate=16_000, layout="mono")
    voices.save(folder / "quiet.wav", voices.silence(2))
    with closing(Documents(whisper)) as documents:
        index = documents.add_roots("Memos", [folder])
        list(indexing.refresh(index))
        cancel = Cancel()
        with pytest.raises(InterruptedError):
            for progress in transcribing.transcribe(index, transcribing.waiting(index), whisper, OPTIONS, cancel):
                if progress.fraction:
                    cancel.stop()
        assert transcribing.transcript_of(index, str(file)).seconds > 0
        steps = list(transcribing.transcribe(index, transcribing.waiting(index), whisper, OPTIONS))
        assert steps[0].fraction > 0
        assert list(indexing.refresh(index)) == [] == transcribing.waiting(index)
        assert [entry.state for entry in index.files()] == [
            "Read, in 2 passages",
            "Not read: it holds no speech that could be made out.",
        ]
        assert transcribing.transcript_of(index, str(file)).text.count("circuits") == 1
        assert transcribing.start_of(documents.search([index], "password", 1)[0]) == 101
        list(indexing.refresh(documents.remove_root("Memos", folder)))
        assert files_holding(home, "password") == []


def test_the_commands(whisper, cutaway, tmp_path):
    file = voices.clip_file("all-circuits-busy-now")
    heard = json.loads(cutaway("transcribe", file, "--speech-model", voices.WHISPER, "--json"))
    assert voices.words(heard["text"]) == voices.words("All circuits are busy now") and heard["language"] == "en"
    assert [sorted(segment) for segment in heard["segments"]] == [["end", "start", "text"]]
    assert "not a recording" in cutaway("transcribe", __file__, fails=True)
    assert "not open" in cutaway("quick", fails=True)


def test_openais_client(whisper, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)  # a large upload must not be spilled
    large = voices.save(tmp_path / "a.wav", voices.clip("all-circuits-busy-now"), codec="pcm_f64le")
    assert large.stat().st_size > 2**20
    with closing(ApiServer(0)) as server:
        server.start(Host(whisper, str, str, speech=lambda: OPTIONS))
        client = openai.OpenAI(base_url=server.url, api_key=server.key, max_retries=0)

        def send(file=large, model="whisper-1", **options):
            return client.audio.transcriptions.create(file=file, model=model, **options)

        verbose = send(response_format="verbose_json", timestamp_granularities=["segment"], language="en")
        type(verbose).model_validate(verbose.model_dump())
        assert "circuits" in verbose.text and verbose.segments[0].end > 1
        assert "Sirkits" in send(prompt="Sirkits. All Sirkits are here.").text
        assert send(response_format="srt").startswith("1\n00:00:00,000 --> ")
        *deltas, done = send(stream=True)
        assert "".join(event.delta for event in deltas) == done.text == verbose.text
        for status, cause, options in [
            (400, "not a recording", {"file": b"junk"}),
            (400, "timestamp_granularities", {"timestamp_granularities": ["word"]}),
            (404, "--speech-model", {"model": "nobody/whisper"}),
        ]:
            with pytest.raises(openai.APIStatusError, match=cause) as refusal:
                send(**options)
            assert refusal.value.status_code == status


def test_a_long_phrase_becomes_short_subtitles():
    said = RecordingTranscript((TimedPhrase(10, 20, " eighteen" * 16),))
    cues = [cue.splitlines() for cue in as_subrip(said).strip().split("\n\n")]
    assert [cue[1] for cue in cues] == ["00:00:10,000 --> 00:00:15,000", "00:00:15,000 --> 00:00:20,000"]
    assert [line.count("eighteen") for cue in cues for line in cue[2:]] == [4] * 4
