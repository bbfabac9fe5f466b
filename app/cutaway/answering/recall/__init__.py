"""Recall: bringing back, word for word, the earlier messages that a question needs."""
