"""SmolVLM beside transformers and mlx-vlm, for docs/performance.md. Those need torch, torchvision and mlx-vlm.

Usage: PYTHONPATH=tests .venv/bin/python scripts/bench/pictures.py
"""

import tempfile
import time

import seeing
from cutaway.storage import paths
from cutaway_engine import Engine, Message, ModelOptions, Request, Sampling, read_picture

FIRST = "What does the sign say?"
SECOND = "What colour is the background?"
IMAGE = seeing.sign("HARBOUR", "red", "white", (1200, 300), 200)


def in_parts(*texts):
    messages = [
        {"role": ("user", "assistant")[place % 2], "content": [{"type": "text", "text": text}]}
        for place, text in enumerate(texts)
    ]
    messages[0]["content"].insert(0, {"type": "image"})
    return messages


def ours():
    messages = [Message("user", FIRST, pictures=(read_picture(seeing.saved(IMAGE)),))]
    with Engine(paths.models_dir()) as engine:
        folder = engine.load(ModelOptions(model=seeing.SMOLVLM, bits=None)).result().folder
        replies = []
        for _ in range(2):
            request = Request(messages=tuple(messages), sampling=Sampling(temperature=0), max_tokens=16)
            replies.append(engine.generate(request).result())
            messages += [Message("assistant", replies[-1].text), Message("user", SECOND)]
    return folder, replies


def of_transformers(folder, processor):
    import torch
    from transformers import AutoModelForImageTextToText

    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    inputs = processor(
        text=processor.apply_chat_template(in_parts(FIRST), add_generation_prompt=True),
        images=[IMAGE],
        return_tensors="pt",
    )
    count = inputs["input_ids"].shape[1]
    return count, processor.decode(
        model.generate(**inputs, max_new_tokens=16, do_sample=False)[0, count:], skip_special_tokens=True
    )


def of_mlx_vlm(folder, processor, answer):
    """In f32 on the same BLAS and kernels, called as its own README calls it."""
    import mlx.core as mx
    import mlx_vlm

    model, its_processor = mlx_vlm.load(folder)
    model.set_dtype(mx.float32)
    mx.eval(model.parameters())
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        IMAGE.save(file.name)
        for texts in ([FIRST], [FIRST, answer, SECOND]):
            prompt = processor.apply_chat_template(in_parts(*texts), add_generation_prompt=True)
            started = time.perf_counter()
            next(mlx_vlm.stream_generate(model, its_processor, prompt, image=[file.name], max_tokens=1))
            yield time.perf_counter() - started


def main():
    folder, replies = ours()
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(folder)
    print("ours:", [(reply.stats.prefill_tokens, reply.text) for reply in replies], flush=True)
    for reply, seconds in zip(replies, of_mlx_vlm(folder, processor, replies[0].text.strip()), strict=True):
        print(
            f"first token: {reply.stats.ttft_s:.2f} s against {seconds:.2f} s, {reply.stats.ttft_s / seconds:.2f}x",
            flush=True,
        )
    print("transformers:", of_transformers(folder, processor))


main()
