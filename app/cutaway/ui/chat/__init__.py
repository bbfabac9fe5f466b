"""The open chat: its header, transcript and composer."""
