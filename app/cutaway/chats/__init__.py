"""Chats: the message tree, its SQLite store, import and export."""
