"""Cutaway, the app. Its public surface is the `cutaway` command; these modules are internal."""
