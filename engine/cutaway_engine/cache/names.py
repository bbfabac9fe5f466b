"""How a chat's cache files are named and deleted. Apart from `disk`, so that this needs no MLX."""

import hashlib
from pathlib import Path


def chat_file_stem(chat: str) -> str:
    return "chat-" + hashlib.sha256(chat.encode()).hexdigest()[:24]


def delete_chat_files(root: Path, chat: str) -> None:
    """Those of every model, and of every owner."""
    for path in root.glob(f"*/{chat_file_stem(chat)}.*"):
        path.unlink(missing_ok=True)
