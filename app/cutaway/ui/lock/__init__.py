"""The page that a locked window shows, and going between it and the window."""
