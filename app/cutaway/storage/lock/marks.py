"""How a file shows whether it is encrypted. Each one does, so a folder that is half converted can still be read."""

PLAIN_DATABASE = b"SQLite format 3\0"
DATABASE_MARK = b"Cutaway\x01"  # then the key's id
PAGE_SIZE = 4096
LINE_MARK = b"cutaway-locked:"  # then the key's id, a colon, and a sealed piece in base64
HIDDEN_NAME = "="  # before a file's name that is encrypted


def is_nearly(found: bytes, expected: bytes) -> bool:
    """A flipped bit must not make a file pass for something else."""
    return (
        len(found) == len(expected) and sum(one != other for one, other in zip(found, expected, strict=True)) <= 2
    )
