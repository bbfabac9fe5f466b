"""Teaching a model: a LoRA adapter, trained in a process of its own."""
