"""Models, as Ollama describes them."""

import hashlib
from datetime import UTC, datetime

from cutaway_engine import Loaded

from ..model_card import ModelCard
from ..wire import Json

VERSION = "0.12.11"  # of the protocol that is spoken. Clients turn features on by it


def _details(card: ModelCard) -> Json:
    return {
        "parent_model": "",
        "format": "safetensors",
        "family": card.family,
        "families": [card.family],
        "parameter_size": f"{card.parameters / 1e9:.2g}B" if card.parameters else "",
        "quantization_level": f"Q{card.bits}" if card.bits else "",
    }


def listed(card: ModelCard) -> Json:
    return {
        "name": card.id,
        "model": card.id,
        "modified_at": datetime.fromtimestamp(card.created, UTC).isoformat(),
        "size": card.size_bytes,
        "digest": hashlib.sha256(card.id.encode(errors="replace")).hexdigest(),
        "details": _details(card),
    }


def running(card: ModelCard, model: Loaded) -> Json:
    size = model.weight_bytes
    return listed(card) | {
        "size": size,
        "size_vram": 0 if model.device == "cpu" else size,
        "context_length": model.window,
    }


def shown(card: ModelCard) -> Json:
    """Its `context_length` is the window, since that is what a prompt must fit."""
    facts = {"general.architecture": card.family, "general.parameter_count": card.parameters}
    return {
        "modelfile": "",
        "template": "",
        "parameters": f"num_ctx {card.window}" if card.window else "",
        "modified_at": listed(card)["modified_at"],
        "details": _details(card),
        "model_info": facts | ({f"{card.family}.context_length": card.window} if card.window else {}),
        "capabilities": list(card.capabilities),
    }
