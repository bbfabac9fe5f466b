"""Attachments, collections and sources in the window."""
