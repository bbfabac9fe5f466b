"""What a turn talks to: the local engine, or another server."""
