"""What a caller may give the engine, to have the caches on disk encrypted."""

from typing import Protocol


class CacheCipher(Protocol):
    """The engine has no cryptography of its own."""

    def seal(self, data: bytes) -> bytes: ...

    def unseal(self, sealed: bytes) -> bytes:
        """Raises ValueError if it is damaged, or another key's."""

    def disguise(self, digest: str) -> str:
        """Hex digits, as many, from which the digest cannot be told."""
