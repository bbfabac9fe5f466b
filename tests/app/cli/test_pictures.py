import json

import pytest

import seeing
from crowd import serving
from cutaway_engine import Engine, ModelOptions, read_picture


@pytest.fixture
def one_tile(models_dir, tmp_path):
    """SmolVLM's own weights, with a processor that makes one tile of a picture and not seventeen."""
    with Engine(models_dir) as engine:
        published = engine.prepare(ModelOptions(model=seeing.SMOLVLM, bits=None)).result().folder
    (folder := tmp_path / "smolvlm").mkdir()
    for file in (models_dir / published).iterdir():
        if file.name != "preprocessor_config.json":
            (folder / file.name).symlink_to(file)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"longest_edge": 512}}))
    return folder


@pytest.mark.slow
def test_smolvlm_reads_a_sign_and_names_its_colour(cutaway, start, one_tile, tmp_path):
    seeing.sign("STOP", "red", "white", (512, 512)).save(file := tmp_path / "sign.png")
    options = ("--model", one_tile, "--bits", "full", "--temperature", 0, "--max-tokens", 12)
    assert "stop" in cutaway("ask", *options, "--image", file, "What does the sign say?").lower()
    picture = {"type": "image_url", "image_url": {"url": read_picture(file.read_bytes()).data_url}}
    with serving(start(one_tile, bits=None)) as client:
        for question in ("What is this?", "What colour is the background?"):
            messages = [{"role": "user", "content": [picture, {"type": "text", "text": question}]}]
            reply = client.chat.completions.create(model="any", messages=messages, temperature=0, max_tokens=12)
    assert "red" in reply.choices[0].message.content.lower() and reply.stats["prefill_tokens"] < 30


def test_ask_names_the_ways_out_for_a_model_that_cannot_see(cutaway, tiny_model, tmp_path):
    (file := tmp_path / "a.png").write_bytes(seeing.noise().data)
    assert "cannot see pictures. Use --model" in cutaway(
        "ask", "--model", tiny_model(), "--image", file, "Hi", fails=True
    )
