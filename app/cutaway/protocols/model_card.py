"""What the API says of a model."""

from dataclasses import dataclass
from datetime import UTC, datetime

from .wire import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCard:
    """What is not known is 0."""

    id: str
    created: int = 0
    family: str = ""
    size_bytes: int = 0
    parameters: int = 0
    bits: int | None = None
    window: int = 0
    capabilities: tuple[str, ...] = ()  # by Ollama's names

    def entry(self) -> Json:
        """With OpenAI's fields and Anthropic's, since their lists share a route."""
        window = self.window or None
        return {
            "id": self.id,
            "object": "model",
            "created": self.created,
            "owned_by": "cutaway",
            "context_length": window,
            "type": "model",
            "display_name": self.id,
            "created_at": datetime.fromtimestamp(self.created, UTC).isoformat(),
            "max_input_tokens": window,
            "max_tokens": window,
            "capabilities": None,
        }
