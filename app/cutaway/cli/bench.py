"""`cutaway bench`: this machine's speeds."""

import json
import shutil
from dataclasses import asdict, replace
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


def _table(report: dict[str, Any]) -> str:
    def spread(values: dict[str, float], digits: int) -> str:
        return "{median:.{0}f} ({low:.{0}f}–{high:.{0}f})".format(digits, **values)

    lines = [
        "{model}, {weights}; {device}; MLX {mlx}, mlx-lm {mlx_lm}".format(**report),
        "{prompt_tokens} tokens in, {reply_tokens} out, no speculation, {rounds} rounds; median (lowest–highest)".format(
            **report
        ),
        "",
        "| Measure | Cutaway | Other | Ratio |",
        "|---|---|---|---|",
    ]
    for race in report["races"]:
        against = f"against {race['peer']}, {'greedy' if race['greedy'] else 'with the window’s sampling'}"
        for stage in ("prefill", "decode"):
            cells = (
                spread(race[f"{stage}_tps"], 1),
                spread(race[f"peer_{stage}_tps"], 1),
                spread(race[f"{stage}_ratio"], 2),
            )
            lines.append(f"| {stage.title()} tok/s, {against} | {' | '.join(cells)} |")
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
    stock: Annotated[
        bool, Option("--stock", help="Also time mlx-lm without our kernels. On a CPU it takes minutes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure this machine's speeds beside mlx-lm's: greedy, and with the window's sampling and probabilities."""
    if gguf and not shutil.which("llama-bench"):
        raise AppError("--gguf needs llama.cpp's llama-bench on the PATH.")
    sampling = ChatSettings().sampling
    with replace(flags, speculate="off").engine() as (engine, model):
        result = finish(
            engine.bench(
                prompt_tokens, reply_tokens, rounds, sampling=sampling, top_logprobs=TOP, stock=stock, gguf=gguf
            )
        )
    machine = detect_device()
    report = {
        "model": model.model,
        "weights": (f"{model.bits}-bit" if model.bits else "full") + (" expanded to f32" if model.expanded else ""),
        "device": ", ".join(filter(None, (machine.name, machine.kind, machine.blas))),
        "mlx": metadata.version("mlx"),
        "mlx_lm": metadata.version("mlx-lm"),
        **asdict(result),
    }
    for race in result.races:
        if race.peer == "llama.cpp":
            report["llama_cpp_prefill_tps"] = race.peer_prefill_tps.median
            report["llama_cpp_decode_tps"] = race.peer_decode_tps.median
    print(json.dumps(report) if as_json else _table(report))
