"""Text as people write and read it: files, tables, search terms, wording and Markdown."""
