"""`cutaway models`: finding, fetching, comparing and removing models."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cutaway_engine import Engine, format_bytes, model_id

from .. import catalogue
from ..errors import AppError
from ..evaluation import compare
from ..preferences import Preferences
from ..storage import paths
from ..text import textfile, wording
from .options import AsJson, Bits, EngineFlags, takes_engine_flags
from .progress import finish, warn, with_progress

app = typer.Typer(help="The model library.", no_args_is_help=True, rich_markup_mode=None)
Model = Annotated[str, Argument(help="A Hub id, its address, or a folder.")]


def _print_columns(rows: list[list[str]]) -> None:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@app.command("list")
def list_models(
    offered: Annotated[bool, Option("--catalogue", help="The catalogue instead, ranked for this machine.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the models on this machine."""
    entries: list[dict[str, Any]]
    if offered:
        entries = [
            asdict(entry)
            | {"suits": entry in catalogue.suitable(), "runs_from_disk": catalogue.runs_from_disk(entry)}
            for entry in catalogue.ranked()
        ]
        rows = [
            [entry.id, format_bytes(entry.download_gb * 1e9), catalogue.standing(entry)]
            for entry in catalogue.ranked()
        ]
    else:
        entries = [asdict(model) for model in Engine(paths.models_dir()).library.installed()]
        note = "GGUF, which does not run: search for its MLX version"
        rows = [[e["id"], format_bytes(e["size_bytes"]), e["source"], note if e["gguf"] else ""] for e in entries]
    if as_json:
        print(json.dumps(entries))
    else:
        _print_columns(rows)


@app.command()
def search(text: str, as_json: AsJson = False) -> None:
    """Search the Hub for MLX models."""
    with Engine(paths.models_dir()) as engine:
        found = engine.search(text).result().models
    print(
        json.dumps([{"id": model} for model in found]) if as_json else "\n".join(found) or "No MLX model matches."
    )


@app.command()
def get(model: Model, bits: Bits = None) -> None:
    """Download a model and, if it is published unquantised, quantise it."""
    with Engine(paths.models_dir()) as engine:
        print(finish(engine.prepare(EngineFlags(model=model, bits=bits).options())).folder)


@app.command()
def remove(model: Model) -> None:
    """Delete what Cutaway downloaded or quantised for a model. Other apps' files stay."""
    library = Engine(paths.models_dir()).library
    print(f"Freed {format_bytes(library.remove(model_id(model)))}.")
    if folder := library.locate(model_id(model)):
        print(f"The model itself stays in {folder}, which Cutaway uses in place and never deletes.")


@app.command()
@takes_engine_flags
def fit(flags: EngineFlags, name: Annotated[str, Argument(metavar="MODEL")], as_json: AsJson = False) -> None:
    """Forecast a model's memory and speed without loading it."""
    options = replace(flags, model=name).options()
    with Engine(paths.models_dir()) as engine:
        about = engine.describe(options).result()
    window = options.window or about.default_window
    cache = about.cache_bytes(window, options.kv_bits)
    total = about.total_bytes(window, options.kv_bits)
    fits = total <= about.memory_bytes
    if as_json:
        facts = {key: value for key, value in asdict(about).items() if key != "cache_sizes"}
        print(json.dumps(facts | {"window": window, "cache_bytes": cache, "total_bytes": total, "fits": fits}))
        return
    measured = Preferences.load().speeds.get(catalogue.version_key(about.model, about.bits))
    _print_columns([list(fact) for fact in wording.model_facts(about, measured)])
    print(f"At a window of {window:,} tokens: {wording.verdict(about, total)}")
    print(wording.window_cost(about.cache_sizes[options.kv_bits], window, about.active_bytes))


@app.command("compare")
def compare_versions(
    first: Annotated[str, Argument(help="A model, with @4, @6, @8 or @full for one published unquantised.")],
    second: str,
    file: Annotated[Path, Argument(help="The text to measure perplexity on.")],
    as_json: AsJson = False,
) -> None:
    """Compare the size, speed and perplexity of two models or versions, and what quantising costs each."""
    with file.open("rb") as source:
        text = textfile.read(source, str(file))
    versions = []
    for version in (first, second):
        model, _, bits = version.rpartition("@") if "@" in Path(version).name else (version, "", "4")
        if bits not in ("4", "6", "8", "full"):
            raise AppError(f"{version} names no version. End it in @4, @6, @8 or @full.")
        versions.append(replace(EngineFlags(model=model).options(), bits=None if bits == "full" else int(bits)))
    with Engine(paths.models_dir()) as engine:
        comparison = compare.VersionComparison(engine, versions, text)
        for _ in with_progress(event for event in comparison.events() if wording.progress_of(event)):
            pass
    results = comparison.results
    if as_json:
        print(json.dumps(list(map(asdict, results))))
    else:
        _print_columns(compare.table(results))
        warn(compare.caveats(results))
