import json

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from cutaway_engine import Engine, ModelError
from support import ENCODER, PROSE

TEXTS = ["A cat.", "", "Naïve café owners in 北京 don't mind.", PROSE[:700], "def f(x):\n    return x ** 2"]


def test_the_encoder_matches_the_onnx_export(encoder):
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ours = encoder.embed(ENCODER, TEXTS).result()  # in one batch, so padding is covered
    for place, text in enumerate(TEXTS):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        expected = session.run(None, inputs)[0][0].mean(axis=0)
        assert ours.whole(place) @ expected / np.linalg.norm(expected) > 0.9999


def test_the_end_of_a_long_text_is_not_lost(encoder):
    ending = " The submarine's reactor was cooled by molten sodium." * 12
    embedded = encoder.embed(ENCODER, [PROSE * 2 + ending, "nuclear submarine cooling"]).result()
    similarity = embedded.pieces[0] @ embedded.whole(1)
    assert len(similarity) == 3 and similarity[-1] > similarity[0] + 0.2


def test_an_encoder_downloads_with_its_pooling_and_is_no_chat_model(hub, encoder, tmp_path):
    folder = encoder.library.locate(ENCODER)
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    hub.repos["some/cls"] = files | {"1_Pooling/config.json": b'{"pooling_mode_cls_token": true}'}
    hub.repos["some/dense"] = files | {"modules.json": json.dumps([{"type": "models.Dense"}]).encode()}
    with Engine(tmp_path / "models") as engine:
        with pytest.raises(ModelError, match="not downloaded"):
            engine.embed("some/cls", ["a"]).result()
        with pytest.raises(ModelError, match="uses “Dense”"):
            engine.prepare_encoder("some/dense").result()
        assert not hub.weight_bytes_sent
        engine.prepare_encoder("some/cls").result()
        first = engine.embed("some/cls", ["A cat."]).result().whole(0)
        assert engine.library.installed() == []
    assert first @ encoder.embed(ENCODER, ["A cat."]).result().whole(0) < 0.9


def test_a_chat_model_is_refused_as_an_encoder(tiny_model, tmp_path):
    with Engine(tmp_path) as engine, pytest.raises(ModelError, match="uses “llama”"):
        engine.prepare_encoder(str(tiny_model())).result()
