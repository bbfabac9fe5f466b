"""Checking an answer: whether the model says it again, and which passages it rests on."""
