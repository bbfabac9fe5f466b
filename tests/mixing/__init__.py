"""A state machine that mixes the window's features. A new feature adds its actions to `actions.py`."""
