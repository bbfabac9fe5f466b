"""`cutaway score`: a text's perplexity."""

import json
from pathlib import Path

from ..text import textfile
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import finish


@takes_engine_flags
def score(flags: EngineFlags, file: Path, as_json: AsJson = False) -> None:
    """Measure a text's perplexity through the rotating cache, with no template."""
    with file.open("rb") as source:
        text = textfile.read(source, str(file))
    with flags.engine() as (engine, _):
        scored = finish(engine.score(text))
    print(
        json.dumps(
            {"tokens": scored.tokens, "perplexity": scored.perplexity, "prefill_tokens": scored.prefill_tokens}
        )
        if as_json
        else f"Perplexity {scored.perplexity:.2f} over {scored.tokens:,} tokens"
    )
