"""The bundle's entry point."""

import multiprocessing
import sys

from cutaway.cli import main
from cutaway.documents import reading
from cutaway.documents.readers import office

multiprocessing.freeze_support()  # a library's helper process must not open a second window
if sys.argv[1:-1] == reading.OFFICE_READER:  # the bundle stands in for Python
    office.main(sys.argv[-1])
else:
    main()
