"""What the readers say of a file that needs a password."""

LOCKED = "is protected by a password. Save a copy without one."
