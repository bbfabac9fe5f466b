"""Writing a reply: prefill, decode, sampling, speculation and schemas."""
