"""How a chat's cache files are named. Apart from `disk`, so that deleting them needs no MLX."""

import hashlib


def chat_file_stem(chat: str) -> str:
    return "chat-" + hashlib.sha256(chat.encode()).hexdigest()[:24]
