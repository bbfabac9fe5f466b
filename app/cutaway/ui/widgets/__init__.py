"""The look, and the parts that the whole window shares."""
