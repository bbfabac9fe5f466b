"""What four bits cost, with plain and with weighted rounding, against the full weights.

    python scripts/bench/rounding.py MODEL_FOLDER TEXT_FILE [TEXT_FILE ...]

Each text is read in pieces of 512 tokens, with the kernels that replies use. The weighted copy is made anew in a
temporary folder, and timed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from cutaway_engine import Engine, ModelOptions, device

device.detect_device()

import mlx.core as mx  # noqa: E402

from cutaway_engine.models import load, quantize  # noqa: E402

PIECE = 512

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", type=Path, help="the folder of a model that is published unquantised")
parser.add_argument("texts", type=Path, nargs="+")
parser.add_argument("--tokens", type=int, default=2048, help="of each text")
parser.add_argument("--bits", type=int, default=4)
parser.add_argument("--inputs", action="store_true", help="also what a CPU's 8-bit inputs cost, against f32 ones")
arguments = parser.parse_args()


def predictions(module, pieces):
    """The log-probabilities of every next token, a piece at a time."""
    if device.prefers_f32():
        quantize.fit_to_cpu(module)
    list(quantize.materialise(module))
    for piece in pieces:
        logits = module(mx.array([piece[:-1]]))[0].astype(mx.float32)
        yield np.array(logits - mx.logsumexp(logits, axis=1, keepdims=True))


def loss(predicted, piece):
    return -predicted[np.arange(len(predicted)), piece[1:]].mean()


def report(name, module, pieces, owners, full):
    rows = [
        (
            loss(ours, piece) - loss(theirs, piece),
            (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean(),
            (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean(),
        )
        for ours, theirs, piece in zip(predictions(module, pieces), full, pieces, strict=True)
    ]
    for text in arguments.texts:
        excess, divergence, agreement = np.array(rows)[[owner == text for owner in owners]].mean(axis=0)
        print(
            f"{name:9}{text.name:20} perplexity {np.exp(excess):.3f} of full, KL {divergence:.3f}, "
            f"same first choice {agreement:.1%}",
            flush=True,
        )


tokenizer = load.read_vocabulary(arguments.model).tokenizer
pieces, owners = [], []
for text in arguments.texts:
    tokens = tokenizer.encode(text.read_text(encoding="utf-8"))[: arguments.tokens]
    if len(tokens) < PIECE:
        parser.error(f"{text} has fewer than {PIECE} tokens")
    for start in range(0, len(tokens) - PIECE + 1, PIECE):
        pieces.append(tokens[start : start + PIECE])
        owners.append(text)

with tempfile.TemporaryDirectory() as models:
    with Engine(Path(models)) as engine:
        started, busy = time.perf_counter(), time.process_time()
        kept = engine.prepare(ModelOptions(model=str(arguments.model), bits=arguments.bits)).result().folder
    print(
        f"Quantised in {time.perf_counter() - started:.1f} s ({time.process_time() - busy:.1f} s of processor time), "
        f"with at most {mx.get_peak_memory() / 1e9:.2f} GB of arrays",
        flush=True,
    )
    full = list(predictions(load.open_weights(arguments.model)[0], pieces))
    module = load.open_weights(arguments.model)[0]
    quantize.quantize(module, arguments.bits)
    report("plain", module, pieces, owners, full)
    del module
    report("weighted", load.open_weights(Path(kept))[0], pieces, owners, full)
    if arguments.inputs:
        module = load.open_weights(Path(kept))[0]
        quantize.expand(module)
        exact = list(predictions(module, pieces))
        report("inputs", load.open_weights(Path(kept))[0], pieces, owners, exact)
