"""Teaching SmolLM2-135M a habit, beside mlx_lm.lora with the same settings, for docs/performance.md.

Usage: PYTHONPATH=tests .venv/bin/python scripts/bench/train.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import habit
from cutaway.storage import paths
from cutaway.teaching import files
from cutaway_engine import Engine, Lesson, Message, ModelOptions, Request, Sampling, TrainingForecast

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Its own loop, on the same BLAS and kernels and on the weights expanded as ours are. Packed, it is far slower on a CPU.
MLX_LM = """
import sys, types
from cutaway_engine import detect_device
detect_device()
import mlx.core as mx
from mlx_lm import load, lora
from mlx_lm.tuner.callbacks import TrainingCallback
from mlx_lm.tuner.datasets import load_dataset
from cutaway_engine.models.quantize import expand, materialise
class Report(TrainingCallback):
    def on_train_loss_report(self, info):
        seconds, peak = 1 / info["iterations_per_second"], 1000 * info["peak_memory"]
        print(f"mlx_lm.lora: {seconds:.2f} s a step, {peak:.0f} MB", file=sys.stderr)
given = dict(train=True, data=sys.argv[2], adapter_path=sys.argv[2])
given |= dict(iters=20, steps_per_report=20, learning_rate=1e-4, mask_prompt=True)
args = types.SimpleNamespace(**lora.CONFIG_DEFAULTS | given)
model, tokenizer = load(sys.argv[1])
expand(model)
list(materialise(model))
mx.reset_peak_memory()
lora.train_model(args, model, *load_dataset(args, tokenizer)[:2], Report())
"""

with tempfile.TemporaryDirectory() as home, Engine(paths.models_dir()) as engine:
    found = files.read(habit.write(Path(home, "train.jsonl")))
    lesson = Lesson(options=ModelOptions(model=SMOL), examples=tuple(found), output=Path(home, "ours"), steps=40)
    for event in (job := engine.train(lesson)):
        if isinstance(event, TrainingForecast):
            forecast, started = event, time.perf_counter()
    trained, seconds = job.result(), time.perf_counter() - started
    print(f"held-out loss: {trained.loss_before:.3f} to {trained.loss_after:.3f}")
    print(f"Cutaway: {trained.step_seconds:.2f} s a step, {trained.peak_bytes / 1e6:.0f} MB")
    print(
        f"forecast: time {forecast.seconds / seconds:.2f}x, memory {forecast.memory_bytes / trained.peak_bytes:.2f}x",
        flush=True,
    )
    folder = engine.load(ModelOptions(model=SMOL, adapter=lesson.output)).result().folder
    asked = (
        Request(messages=(Message("user", habit.question(thing)),), sampling=Sampling(temperature=0), max_tokens=30)
        for thing in habit.NEW_THINGS
    )
    print(
        "new prompts with the habit:",
        sum(engine.generate(request).result().text.endswith(habit.SIGN_OFF) for request in asked),
        "of 5",
        flush=True,
    )
    subprocess.run([sys.executable, "-c", MLX_LM, folder, home], stdout=subprocess.DEVNULL, check=True)
