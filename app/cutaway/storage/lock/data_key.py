"""The one random key of a locked data folder, and what is done with it. The ciphers are all a library's."""

import base64
import hmac
import secrets
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

from .marks import DATABASE_MARK, PAGE_SIZE, PLAIN_DATABASE

_NONCE = 12
# SQLCipher 4 ends each page with an IV and an HMAC-SHA512.
_IV = 16
_HMAC = 64


def derived(secret: bytes, purpose: str, length: int = 32) -> bytes:
    return HKDF(hashes.SHA256(), length, salt=None, info=f"Cutaway {purpose}".encode()).derive(secret)


def seal(key: bytes, data: bytes) -> bytes:
    nonce = secrets.token_bytes(_NONCE)
    return nonce + AESGCM(key).encrypt(nonce, data, None)


def unseal(key: bytes, sealed: bytes) -> bytes:
    """Raises ValueError if it is damaged, or the key is another."""
    view = memoryview(sealed)
    try:
        return AESGCM(key).decrypt(view[:_NONCE], view[_NONCE:], None)
    except InvalidTag:
        raise ValueError("it does not decrypt") from None


class DataKey:
    """Each use has a key of its own, derived from this one."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.id = derived(secret, "id", 8)  # it tells another key's file from a damaged one
        self._files = derived(secret, "files")
        self._names = derived(secret, "names", 64)
        self._digests = derived(secret, "digests")
        self._pages = derived(secret, "databases")
        self._salt = DATABASE_MARK + self.id  # SQLCipher begins a file with its salt
        masked = bytes(byte ^ 0x3A for byte in self._salt)
        self._page_checks = PBKDF2HMAC(hashes.SHA512(), 32, masked, iterations=2).derive(self._pages)

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_bytes(32))

    def seal(self, data: bytes) -> bytes:
        return seal(self._files, data)

    def unseal(self, sealed: bytes) -> bytes:
        return unseal(self._files, sealed)

    def disguise(self, digest: str) -> str:
        """A digest of a text would confirm a guess at it. This one, as long, does not."""
        return hmac.new(self._digests, digest.encode(), "sha256").hexdigest()[: len(digest)]

    def hide_name(self, name: str) -> str:
        """Always the same for one name, and fit for a file's."""
        return base64.urlsafe_b64encode(AESSIV(self._names).encrypt(name.encode(), None)).decode().rstrip("=")

    def reveal_name(self, hidden: str) -> str:
        """Raises ValueError."""
        try:
            return AESSIV(self._names).decrypt(base64.urlsafe_b64decode(hidden + "=="), None).decode()
        except InvalidTag:
            raise ValueError("it does not decrypt") from None

    @property
    def for_sqlcipher(self) -> str:
        """With its salt, so that a file whose first bytes are damaged still opens."""
        return f"x'{self._pages.hex()}{self._salt.hex()}'"

    def plain_page(self, number: int, page: bytes) -> bytes | None:
        """One page of a database, for a repair, since SQLCipher reads no further after a bad one. None if it is bad."""
        body = page[len(self._salt) * (number == 1) : -_HMAC]
        check = hmac.digest(self._page_checks, body + number.to_bytes(4, "little"), "sha512")
        if len(page) != PAGE_SIZE or not hmac.compare_digest(check, page[-_HMAC:]):
            return None
        plain = Cipher(algorithms.AES(self._pages), modes.CBC(body[-_IV:])).decryptor().update(body[:-_IV])
        return PLAIN_DATABASE * (number == 1) + plain + bytes(_IV + _HMAC)
