"""The rotating KV cache: what to keep, the arrays that hold it, and their reuse."""
