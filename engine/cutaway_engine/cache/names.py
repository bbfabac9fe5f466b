"""How a chat's cache files are named and deleted. Apart from `disk`, so that this needs no MLX."""

import hashlib
import shutil
from pathlib import Path


def chat_file_stem(chat: str) -> str:
    return "chat-" + hashlib.sha256(chat.encode()).hexdigest()[:24]


def delete(path: Path) -> None:
    """A conversation's folder, or the single file that an earlier format kept it in."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def delete_chat_files(root: Path, chat: str) -> None:
    """Those of every model, and of every owner."""
    for path in root.glob(f"*/{chat_file_stem(chat)}*"):
        delete(path)
