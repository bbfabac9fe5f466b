"""Markdown, read the same way for the window, the clipboard and exports. No Qt."""
