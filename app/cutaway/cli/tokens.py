"""`cutaway tokens`: how a text is split."""

import json
from typing import Annotated

from typer import Option

from cutaway_engine import Engine

from ..storage import paths
from ..text import wording
from .options import AsJson, EngineFlags
from .progress import finish


def tokens(
    text: str, model: Annotated[str | None, Option(help="A Hub id or a folder.")] = None, as_json: AsJson = False
) -> None:
    """Show how a model splits a text into tokens."""
    with Engine(paths.models_dir()) as engine:
        pieces = finish(engine.tokenize(text, EngineFlags(model=model).options().model)).pieces
    if as_json:
        # A character that takes several tokens stands with the last of them.
        texts = [part for piece in pieces for part in (*[""] * (len(piece.ids) - 1), piece.text)]
        print(json.dumps({"ids": [token for piece in pieces for token in piece.ids], "pieces": texts}))
        return
    for piece in pieces:
        print(f"{' '.join(map(str, piece.ids)):>20}  {piece.text!r}")
    print(wording.token_count(pieces))
