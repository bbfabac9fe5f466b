"""Reading people's files, and finding the passages that bear on a question."""
