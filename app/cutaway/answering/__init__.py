"""From a question to a saved answer, for the window and the commands alike."""
