"""Every place where Cutaway corrects mlx-lm or reaches inside it. Each has a test that it still applies."""
