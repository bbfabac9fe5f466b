"""The system's Keychain, which may hold a copy of the data key. It is never the only copy."""

from contextlib import suppress

from ...errors import AppError

_SERVICE = "Cutaway"


def read(key_id: str) -> bytes | None:
    import keyring

    with suppress(keyring.errors.KeyringError, ValueError):
        return bytes.fromhex(keyring.get_password(_SERVICE, key_id) or "") or None
    return None


def save(key_id: str, secret: bytes) -> None:
    import keyring

    try:
        keyring.set_password(_SERVICE, key_id, secret.hex())
    except keyring.errors.KeyringError:
        raise AppError(
            "The Keychain did not take the key, so Cutaway will go on asking for the passphrase."
        ) from None


def remove(key_id: str) -> None:
    import keyring

    with suppress(keyring.errors.KeyringError):
        keyring.delete_password(_SERVICE, key_id)
    if read(key_id):
        raise AppError(f"The Keychain did not give the key up. Delete “{_SERVICE}” in Keychain Access.")
