"""Text in an office file that a person cannot see. Where that cannot be told, the text counts as seen."""
