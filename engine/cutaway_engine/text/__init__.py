"""Between messages and tokens: templates, vocabularies, and reading what a model writes."""
