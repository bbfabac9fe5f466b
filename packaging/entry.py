"""The bundle's entry point."""

import multiprocessing

from cutaway.cli import main

multiprocessing.freeze_support()  # a library's helper process must not open a second window
main()
