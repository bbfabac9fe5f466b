"""Two agents' steps in turn, against mlx_lm.server on the same weights, BLAS and kernels, for docs/performance.md.

Usage: PYTHONPATH=tests .venv/bin/python scripts/bench/agent.py
"""

import subprocess
import sys
import time
from contextlib import contextmanager

import openai

import loopback
from crowd import KEY, served
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions
from support import PROSE, SMOL

STEPS = 20
SYSTEM = "\n".join(f"Rule {number}: {PROSE}" for number in range(14))
# Its server, with our kernels loaded first and in f32, which they need.
MLX_LM = """
from cutaway_engine import detect_device
detect_device()
import mlx.core as mx, mlx_lm.server as server
load = server.load
def in_f32(*arguments, **options):
    model, *rest = load(*arguments, **options)
    model.set_dtype(mx.float32)
    mx.eval(model.parameters())
    return model, *rest
server.load = in_f32
server.ThreadingHTTPServer.request_queue_size = 64  # with its 5, a burst of connections can lose a second
server.main()
"""


@contextmanager
def mlx_lm_server(folder):
    port = loopback.free_port()
    command = [sys.executable, "-c", MLX_LM, "--model", folder, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            loopback.wait_for_port(port, process)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def step(url, messages):
    started = time.perf_counter()
    reply = openai.OpenAI(base_url=url, api_key=KEY).chat.completions.create(
        model="default_model", messages=messages, max_tokens=8, temperature=0, logit_bias={"2": -100}
    )
    messages.append({"role": "assistant", "content": reply.choices[0].message.content})
    usage = reply.usage
    return (
        time.perf_counter() - started,
        usage.prompt_tokens,
        usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens,
    )


def main():
    with Engine(paths.models_dir()) as engine:
        quantised = engine.prepare(ModelOptions(model=SMOL)).result().folder
    with served("--model", SMOL, "--window", 8192) as (ours, _), mlx_lm_server(quantised) as theirs:
        runs = {url: [] for url in (ours, theirs)}
        histories = {
            (url, agent): [{"role": "system", "content": SYSTEM}] for url in runs for agent in ("main", "helper")
        }
        for url in runs:
            step(url, [{"role": "user", "content": "Warm up."}])
        for number in range(STEPS):
            for (url, agent), messages in histories.items():
                if agent == "main" or number % 4 == 2:
                    messages.append(
                        {
                            "role": "user",
                            "content": f"Result {number} for the {agent}: {PROSE[number * 30 :][:120]}",
                        }
                    )
                    runs[url].append(step(url, messages))
    for name, steps in zip(("Cutaway", "mlx_lm.server"), runs.values(), strict=True):
        seconds, prompts, read = zip(*steps, strict=True)
        print(
            f"{name}: {sum(seconds):.1f} s; {len(steps)} steps from {prompts[0]:,} tokens; then {max(read[1:])} at most"
        )


if __name__ == "__main__":
    main()
