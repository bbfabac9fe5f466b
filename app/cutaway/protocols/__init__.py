"""Wire formats, to and from the engine's values."""
