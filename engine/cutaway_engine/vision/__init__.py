"""Seeing: from a picture's pixels to the embeddings of its tokens."""
