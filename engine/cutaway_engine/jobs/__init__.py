"""Jobs: their handles, and the order in which they take their steps."""
