"""What the window shows and can do. No widgets."""
