"""Showing what a model made: diagrams as pictures, and web pages in the browser."""
