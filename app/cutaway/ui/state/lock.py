"""What the window asks of the lock. Whoever owns the window carries it out, since that means closing it."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from ...storage.converting import Report, Tell

Conversion = Callable[[Report, Tell], None]


class LockRequests(QObject):
    """Only signals."""

    lock_asked = Signal()
    conversion_asked = Signal(str, object)  # what it is doing, and the Conversion
