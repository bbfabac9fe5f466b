"""The quick question: a small box over any app."""
