"""The bundle's entry point."""

import multiprocessing
import sys

from cutaway.cli import main
from cutaway.documents.readers import isolated, reading
from cutaway_engine.training import process

multiprocessing.freeze_support()  # a library's helper process must not open a second window
if sys.argv[1:4] == reading.ISOLATED_READER:  # the bundle stands in for Python
    isolated.main(*sys.argv[4:])
elif sys.argv[1:4] == process.ARGUMENTS:
    process.main()
else:
    main()
