"""The figures for the disk, quantised caches, embedding and prediction heads in docs/performance.md.

Usage: .venv/bin/python scripts/bench/speed.py XQUAD_EN_JSON [SECTION...]
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from cache import GREEDY, PARAGRAPHS, ask, history, running, turn, words

from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway_engine import Engine, Message, Request, Token, detect_device
from cutaway_engine.jobs.scheduler import Priority

detect_device()  # before MLX is imported, so that it gets the fast kernels

import mlx.core as mx  # noqa: E402
from mlx import nn, optimizers  # noqa: E402
from mlx.utils import tree_flatten  # noqa: E402

from cutaway_engine.models.head import HeadLayers  # noqa: E402
from cutaway_engine.models.mlx_lm_compat import patches  # noqa: E402

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENDLESS = replace(ChatSettings().sampling, logit_bias={2: -100}, seed=1)
TOPICS = [" ".join(text.split()[:12]) for text in PARAGRAPHS[::6]]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def on_model(engine, work):
    return engine._jobs.on_model(lambda resident, _: iter([[work(resident)]]), Priority.PERSON).result()[0]


def disk_writes():
    def saved(engine, folder, known):
        def save(resident):
            resident.prefix_cache.save(resident.prefix_cache.warm[-1])
            resident.prefix_cache.disk.wait()

        on_model(engine, save)
        files = {(file, file.stat().st_mtime_ns) for file in Path(folder).rglob("*") if file.is_file()}
        written = sum(file.stat().st_size for file, _ in files - known)
        known |= files
        return written

    with tempfile.TemporaryDirectory() as folder, running(Path(folder), window=2200) as engine:
        messages, known = history(28), set()
        stats = turn(engine, messages, "chat")
        first = saved(engine, folder, known)
        print(f"first save, of {stats.cache_tokens:,} tokens: {first / 1e6:.1f} MB")
        for _ in range(8):
            stats = turn(engine, messages, "chat")
            print(f"  {saved(engine, folder, known) / first:.3f}x, with {stats.evicted_tokens} tokens rotated out")


def quantised_cache():
    def step(resident):
        cache = resident.prefix_cache.make_kv_cache()
        cache.set_window(8192)
        config = json.loads((resident.model.folder / "config.json").read_text())
        shape = (1, config["num_key_value_heads"], 8190, config["hidden_size"] // config["num_attention_heads"])
        for layer in cache.layers:
            layer.update_and_fetch(*(mx.random.normal(shape).astype(mx.bfloat16) for _ in range(2)))
            mx.eval(layer.arrays())
        mx.eval(cache.feed([1]), cache.arrays())
        mx.reset_peak_memory()
        before = mx.get_active_memory()
        mx.eval(cache.feed([1]), cache.arrays())
        return mx.get_peak_memory() - before, 2 * 2 * np.prod(shape) * len(cache.layers)

    with running(window=8192, kv_bits=8, packed=True) as engine:
        extra, plain = on_model(engine, step)
        print(f"a decode step adds {extra / 1e6:.1f} MB: {extra / plain:.3f} of the bf16 cache")


def embedding():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow our next round
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    texts = [words(200 * place, 30 + place % 60) for place in range(96)]

    def theirs():  # as sentence-transformers does: by length, 32 at a time
        ordered = sorted(texts, key=len)
        for start in range(0, len(texts), 32):
            batch = tokenizer.encode_batch(ordered[start : start + 32])
            ids = np.array([text.ids for text in batch])
            mask = np.array([text.attention_mask for text in batch])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

    with Engine(paths.models_dir()) as engine:
        engine.prepare_encoder(ENCODER).result()
        rounds = [(timed(lambda: engine.embed(ENCODER, texts).result()), timed(theirs)) for _ in range(8)][1:]
        ours, other = (len(texts) / median(side) for side in zip(*rounds, strict=True))
        print(f"{ours:.0f} passages a second against {other:.0f}: {median(b / a for a, b in rounds):.2f}x")
        question = median(
            timed(lambda: engine.embed(ENCODER, [words(0, 12)], query=True).result()) for _ in range(9)
        )
        print(f"a question: {1000 * question:.0f} ms")


def own_replies(engine):
    for topic in TOPICS[5:]:
        question = (Message("user", f"Write about this: {topic}"),)
        request = Request(messages=question, sampling=replace(ENDLESS, temperature=0.5), max_tokens=48, n=8)
        prompt = [token for piece in engine.prompt(request).result().pieces for token in piece.ids]
        tokens = [event for event in engine.generate(request) if isinstance(event, Token)]
        for sample in range(8):
            yield prompt[-16:] + [token.id for token in tokens if token.sample == sample]


def train_head(resident, texts, folder):
    """From a hidden state and the next token, to the one after: among the ids that occur, and a sample of the rest."""
    model = resident.model.forward.module
    config = json.loads((resident.model.folder / "config.json").read_text())
    shape = {name: config[name] for name in ("hidden_size", "vocab_size", "intermediate_size")}
    shape |= {"model_type": "qwen3_5_text", "num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 64}
    embed, _ = patches.token_ends(model)
    tokens = mx.array(texts)
    hidden = mx.concatenate([mx.array(np.array(model.model(batch))) for batch in mx.split(tokens, len(texts) // 8)])
    ids, places = np.unique(texts, return_inverse=True)
    seen = embed(mx.array(ids))
    unseen = embed(mx.array(np.setdiff1d(np.arange(shape["vocab_size"]), ids)))
    mx.eval(seen, unseen, hidden)
    places = mx.array(places.reshape(tokens.shape))
    head = HeadLayers(shape)
    head.norm.weight = mx.abs(hidden).mean(
        axis=(0, 1)
    )  # so that it starts at the scale that the model's output takes
    steps = 16 * len(texts) // 8
    warm_up = optimizers.linear_schedule(0, 1.5e-3, 30)
    optimiser = optimizers.AdamW(optimizers.join_schedules([warm_up, optimizers.cosine_decay(1.5e-3, steps)], [30]))

    def loss(rows):
        guessed = head(seen[places[rows, 1:-1]], hidden[rows, :-2], [None])
        table = mx.concatenate([seen, unseen[mx.random.randint(0, len(unseen), [1024])]])
        wanted = mx.softmax(hidden[rows, 1:-1] @ table.T, axis=-1)  # the model's own odds teach more than its draw
        return nn.losses.cross_entropy(guessed @ table.T, wanted).mean()

    mx.random.seed(0)
    for step in range(steps):
        value, gradients = nn.value_and_grad(head, loss)(mx.random.randint(8, len(texts), [8]))
        optimiser.update(head, gradients)
        if step % 100 == 0:
            print(f"  step {step}: loss {value.item():.2f}", flush=True)
        mx.eval(head.parameters(), optimiser.state)
    held_out = head(seen[places[:8, 1:-1]], hidden[:8, :-2], [None]), hidden[:8, 1:-1]
    guessed, chosen = (embed.as_linear(states[:, 16:]).argmax(axis=-1) for states in held_out)
    print(f"  agrees with the model on {(guessed == chosen).mean().item():.0%} of a held-out topic's tokens")
    Path(folder, "config.json").write_text(json.dumps({"model_type": "qwen3_5_mtp", "text_config": shape}))
    mx.save_safetensors(f"{folder}/model.safetensors", dict(tree_flatten(head.parameters())))


def prediction_head():
    with tempfile.TemporaryDirectory() as folder, running(speculate=False) as plain:
        texts = list(own_replies(plain))
        on_model(plain, lambda resident: train_head(resident, texts, folder))
        with running(draft_model=folder) as fast:
            questions = [[Message("user", f"Write about this: {topic}")] for topic in TOPICS[:5]]
            pairs = [[ask(engine, asked, 64, GREEDY) for engine in (fast, plain)] for asked in questions]
    accepted, drafted = (
        sum(getattr(ours.stats, f"{name}_tokens") for ours, _ in pairs) for name in ("accepted", "drafted")
    )
    gain = median(ours.stats.decode_tps / base.stats.decode_tps for ours, base in pairs)
    same = all(ours.text == base.text for ours, base in pairs)
    print(
        f"trained on {48 * len(texts):,} tokens: {accepted} of {drafted} accepted, {gain:.2f}x, same text: {same}"
    )


for section in (disk_writes, quantised_cache, embedding, prediction_head):
    if section.__name__ in sys.argv[2:] or not sys.argv[2:]:
        print(f"# {section.__name__}", flush=True)
        section()
