"""Run by scripts/soak."""

import psutil

from cutaway_engine import Engine, ModelOptions
from support import SMOL, request


def test_twenty_model_switches_give_the_memory_back(models_dir):
    sizes = []
    with Engine(models_dir) as engine:
        for model in ["HuggingFaceTB/SmolLM2-360M-Instruct", SMOL] * 10:
            engine.load(ModelOptions(model=model)).result()
            engine.generate(request("Hello", max_tokens=2)).result()
            sizes.append(psutil.Process().memory_info().rss)
    print(f"\nProcess memory: {sizes[1] / 1e6:.0f} MB after switch 2, {sizes[-1] / 1e6:.0f} MB after switch 20")
    assert sizes[-1] < 1.1 * sizes[1]
