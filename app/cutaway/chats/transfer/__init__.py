"""Importing and exporting chats, with a module for each format."""
