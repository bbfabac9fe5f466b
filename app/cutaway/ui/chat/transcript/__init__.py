"""The transcript: one painted view that builds only the messages in sight."""
