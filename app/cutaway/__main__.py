"""`python -m cutaway`."""

from .cli import main

main()
