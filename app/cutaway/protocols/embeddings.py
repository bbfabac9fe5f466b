"""Embeddings, as OpenAI and Ollama give them."""

import base64
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from cutaway_engine import Embedded, RequestError

from ..records import JsonRecord
from .wire import ONE_OR_MORE, Json, read_body

if TYPE_CHECKING:
    import numpy as np

MOST_INPUTS = 2048
_WAYS_OUT = {
    "input": f"input must be a string, or a list of 1 to {MOST_INPUTS:,} strings. Token ids are not read, since they "
    "are another model's: with LangChain, set check_embedding_ctx_length=False.",
    "encoding_format": "encoding_format must be float or base64.",
}


class EmbeddingsBody(JsonRecord):
    """A request as a client sends it."""

    input: Annotated[list[str], Field(min_length=1, max_length=MOST_INPUTS), ONE_OR_MORE]
    model: Annotated[str, BeforeValidator(str)] = ""
    encoding_format: Literal["float", "base64", ""] = "float"
    dimensions: PositiveInt | None = None


def read(body: object) -> EmbeddingsBody:
    return read_body(EmbeddingsBody, body, _WAYS_OUT)


Write = Callable[[EmbeddingsBody, str, Embedded], Json]


def _vectors(body: EmbeddingsBody, model: str, embedded: Embedded) -> Iterator["np.ndarray"]:
    for place in range(len(body.input)):
        vector = embedded.whole(place).astype("<f4")
        if body.dimensions:
            if body.dimensions > len(vector):
                raise RequestError(f"{model} gives {len(vector)} dimensions. Ask for that many, or fewer.")
            vector = vector[: body.dimensions]
            vector /= (vector @ vector) ** 0.5
        yield vector


def response(body: EmbeddingsBody, model: str, embedded: Embedded) -> Json:
    data = []
    for place, vector in enumerate(_vectors(body, model, embedded)):
        written = (
            base64.b64encode(vector.tobytes()).decode() if body.encoding_format == "base64" else vector.tolist()
        )
        data.append({"object": "embedding", "index": place, "embedding": written})
    usage = {"prompt_tokens": embedded.tokens, "total_tokens": embedded.tokens}
    return {"object": "list", "model": model, "data": data, "usage": usage}


def for_ollama(body: EmbeddingsBody, model: str, embedded: Embedded) -> Json:
    vectors = [vector.tolist() for vector in _vectors(body, model, embedded)]
    return {"model": model, "embeddings": vectors, "prompt_eval_count": embedded.tokens}


def one_for_ollama(body: EmbeddingsBody, model: str, embedded: Embedded) -> Json:
    """For its older route."""
    return {"embedding": next(_vectors(body, model, embedded)).tolist()}
