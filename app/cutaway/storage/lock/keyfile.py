"""The file that holds the data key, wrapped by the passphrase and by the recovery key. It has a spare copy."""

import base64
import json
import re
import secrets
import unicodedata
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ...errors import AppError, LockedError, WrongPassphraseError
from .. import paths

if TYPE_CHECKING:
    from .data_key import DataKey

FORMAT = 1
SHORTEST_PASSPHRASE = 8
ARGON2 = {"iterations": 3, "lanes": 4, "memory_cost": 256 * 1024}  # the memory is in KiB
_RECOVERY_BYTES = 20
_RECOVERY_KEY = re.compile(r"[A-Z2-7]{32}")
_MISREAD = str.maketrans("018", "OIB")  # digits that base32 lacks, for the letters that they look like

Stage = Literal["turning on", "on", "turning off"]


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyFile:
    """Bytes are in hex."""

    format: int = FORMAT
    serial: int = 0  # of the two copies, the later counts
    stage: Stage = "turning on"
    key_id: str
    argon2: dict[str, int]
    salt: str
    by_passphrase: str
    by_recovery_key: str
    in_keychain: bool = False


def files() -> tuple[Path, Path]:
    return paths.data_dir() / "lock.spare.json", paths.data_dir() / "lock.json"


def _checksum(fields: object) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def _copies() -> list[KeyFile]:
    found = []
    for file in files():
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(file.read_bytes())
            if _checksum(stored["lock"]) != stored["crc32"]:
                continue
            if stored["lock"]["format"] > FORMAT:
                raise LockedError("This data was locked by a newer Cutaway. Update Cutaway to open it.")
            found.append(KeyFile(**stored["lock"]))
    return found


def read() -> KeyFile | None:
    """None if neither copy can be read."""
    return max(_copies(), key=lambda copy: copy.serial, default=None)


def write(record: KeyFile) -> None:
    fields = asdict(replace(record, serial=record.serial + 1))
    for file in files():
        paths.write_atomically(file, [json.dumps({"lock": fields, "crc32": _checksum(fields)}, indent=1)])
        paths.sync_folder(file.parent)  # before any file needs this key


def mend() -> None:
    """Write again a copy that is missing, damaged or behind."""
    if (record := read()) and _copies() != [record, record]:
        with suppress(OSError):  # then it is tried at the next unlocking
            write(record)


def remove() -> None:
    for file in files():
        file.unlink(missing_ok=True)


def _from_passphrase(passphrase: str, salt: str, costs: dict[str, int]) -> bytes:
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")  # é can be typed in two ways
    stretch = Argon2id(
        salt=bytes.fromhex(salt),
        length=32,
        iterations=costs["iterations"],
        lanes=costs["lanes"],
        memory_cost=costs["memory_cost"],
    )
    return stretch.derive(typed)


def check_passphrase(passphrase: str) -> None:
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise AppError(
            f"A passphrase needs at least {SHORTEST_PASSPHRASE} characters. A few unrelated words are best."
        )


def with_passphrase(record: KeyFile, key: "DataKey", passphrase: str) -> KeyFile:
    from .data_key import seal

    check_passphrase(passphrase)
    salt = secrets.token_hex(16)
    wrapped = seal(_from_passphrase(passphrase, salt, ARGON2), key.secret)
    return replace(record, argon2=ARGON2, salt=salt, by_passphrase=wrapped.hex())


def new_recovery_key() -> str:
    return "-".join(re.findall("....", base64.b32encode(secrets.token_bytes(_RECOVERY_BYTES)).decode()))


def _from_recovery_key(typed: str) -> bytes | None:
    """None if it does not look like one."""
    from .data_key import derived

    letters = re.sub(r"[\s-]", "", typed).upper().translate(_MISREAD)
    return derived(base64.b32decode(letters), "recovery") if _RECOVERY_KEY.fullmatch(letters) else None


def new(key: "DataKey", passphrase: str, recovery_key: str) -> KeyFile:
    from .data_key import seal

    wrapping = _from_recovery_key(recovery_key)
    assert wrapping
    wrapped = seal(wrapping, key.secret).hex()
    record = KeyFile(key_id=key.id.hex(), argon2=ARGON2, salt="", by_passphrase="", by_recovery_key=wrapped)
    return with_passphrase(record, key, passphrase)


def unwrap(record: KeyFile, typed: str) -> "DataKey":
    """With the passphrase or the recovery key."""
    from .data_key import DataKey, unseal

    if wrapping := _from_recovery_key(typed):
        with suppress(ValueError):
            return DataKey(unseal(wrapping, bytes.fromhex(record.by_recovery_key)))
    wrapping = _from_passphrase(typed, record.salt, record.argon2)
    with suppress(ValueError):
        return DataKey(unseal(wrapping, bytes.fromhex(record.by_passphrase)))
    raise WrongPassphraseError("That is neither the passphrase nor the recovery key, so Cutaway stays locked.")
