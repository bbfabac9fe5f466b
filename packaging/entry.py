"""The bundle's entry point."""

import multiprocessing
import sys

from cutaway.cli import main
from cutaway.documents import isolation
from cutaway.documents.readers import isolated as reader
from cutaway.documents.tables import isolated as query
from cutaway_engine.training import process

multiprocessing.freeze_support()  # a library's helper process must not open a second window
if sys.argv[1:4] == isolation.READER:  # the bundle stands in for Python
    reader.main(*sys.argv[4:])
elif sys.argv[1:4] == isolation.QUERY:
    query.main()
elif sys.argv[1:4] == isolation.DRAWING:
    from cutaway.previews import isolated as drawing  # here, or every launch would load resvg

    drawing.main()
elif sys.argv[1:4] == process.ARGUMENTS:
    process.main()
else:
    main()
