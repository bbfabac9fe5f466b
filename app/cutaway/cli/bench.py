"""`cutaway bench`: this machine's speeds."""

import json
import shutil
import subprocess
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cutaway_engine import detect_device

from ..chats.trace import TOP
from ..errors import AppError
from ..settings import ChatSettings
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import finish


def _llama_cpp(gguf: Path, prompt_tokens: int, reply_tokens: int) -> dict[str, float]:
    sizes = ["-p", str(prompt_tokens), "-n", str(reply_tokens)]
    done = subprocess.run(["llama-bench", "-m", str(gguf), *sizes, "-o", "json"], capture_output=True, text=True)
    if done.returncode:
        raise AppError(f"llama-bench could not run {gguf}: {done.stderr.strip()[-200:]}")
    prefill, decode = json.loads(done.stdout)
    return {"llama_cpp_prefill_tps": prefill["avg_ts"], "llama_cpp_decode_tps": decode["avg_ts"]}


def _table(report: dict[str, Any]) -> str:
    def spread(name: str, digits: int) -> str:
        return "{median:.{0}f} ({low:.{0}f}–{high:.{0}f})".format(digits, **report[name])

    lines = [
        "{model}, {weights}; {device}; MLX {mlx}, mlx-lm {mlx_lm}".format(**report),
        "{prompt_tokens} tokens in, {reply_tokens} out, {rounds} rounds; median (lowest–highest)".format(**report),
        "",
        "| Measure | Cutaway | Other | Ratio |",
        "|---|---|---|---|",
    ]
    for stage in ("prefill", "decode"):
        cells = (spread(f"{stage}_tps", 1), spread(f"mlx_lm_{stage}_tps", 1), spread(f"{stage}_ratio", 2))
        lines.append(f"| {stage.title()} tok/s, against mlx-lm | {' | '.join(cells)} |")
    for peer, name in (("stock", "stock mlx-lm"), ("llama_cpp", "llama.cpp")):
        for stage in ("prefill", "decode"):
            if other := report.get(f"{peer}_{stage}_tps"):
                ours = report[f"{stage}_tps"]["median"]
                lines.append(
                    f"| {stage.title()} tok/s, against {name} | {ours:.1f} | {other:.1f} | {ours / other:.2f} |"
                )
    ours = report["sampling_ms"]
    other = report["mlx_lm_sampling_ms"]
    lines.append(f"| Sampling ms at 152k, against mlx-lm | {ours:.2f} | {other:.2f} | {other / ours:.1f} |")
    gigabytes = report["bandwidth_bytes_per_s"] / 1e9
    lines += [
        "",
        f"Decode reaches {report['bandwidth_share']:.0%} of the {gigabytes:.0f} GB/s of memory bandwidth.",
    ]
    return "\n".join(lines)


@takes_engine_flags
def bench(
    flags: EngineFlags,
    prompt_tokens: Annotated[int, Option(min=16)] = 512,
    reply_tokens: Annotated[int, Option(min=2)] = 48,
    rounds: Annotated[int, Option(min=1)] = 5,
    gguf: Annotated[Path | None, Option(help="Also time llama.cpp's llama-bench on this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure this machine's speeds beside mlx-lm's, with the window's sampling and its record of probabilities."""
    if gguf and not shutil.which("llama-bench"):
        raise AppError("--gguf needs llama.cpp's llama-bench on the PATH.")
    sampling = ChatSettings().sampling
    with flags.engine() as (engine, model):
        result = finish(engine.bench(prompt_tokens, reply_tokens, rounds, sampling=sampling, top_logprobs=TOP))
    machine = detect_device()
    report = {
        "model": model.model,
        "weights": (f"{model.bits}-bit" if model.bits else "full") + (" expanded to f32" if model.expanded else ""),
        "device": ", ".join(filter(None, (machine.name, machine.kind, machine.blas))),
        "mlx": metadata.version("mlx"),
        "mlx_lm": metadata.version("mlx-lm"),
        **asdict(result),
        **(_llama_cpp(gguf, result.prompt_tokens, reply_tokens) if gguf else {}),
    }
    print(json.dumps(report) if as_json else _table(report))
