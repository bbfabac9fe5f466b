"""One window for each data folder: a second launch raises the first."""

import hashlib
import time
from contextlib import ExitStack

from PySide6.QtCore import QObject, Signal
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from ..errors import AppError
from ..storage import paths
from ..storage.ownership import owning

_PATIENCE_SECONDS = 20


class Instance(QObject):
    """Holds the data folder, and listens for later launches."""

    summoned = Signal()

    def __init__(self) -> None:
        super().__init__()
        folder = paths.data_dir()
        # Not in the data folder: a socket's path may be only about 100 bytes long.
        self._name = "cutaway-" + hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
        self._held = ExitStack()
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._answer)

    def _take_folder(self) -> bool:
        try:
            return self._held.enter_context(owning())
        except OSError:
            return True  # the window explains a folder that cannot be written

    def claim(self) -> bool:
        """False if another window has the folder, and has been asked to come forward."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._take_folder():
            socket = QLocalSocket()
            socket.connectToServer(self._name)
            if socket.waitForConnected(200):
                return False
            if time.monotonic() > deadline:
                raise AppError("Another Cutaway is using these chats, and does not answer. Quit it and try again.")
            time.sleep(0.1)
        QLocalServer.removeServer(self._name)
        self._server.listen(self._name)
        return True

    def _answer(self) -> None:
        while self._server.hasPendingConnections():
            self._server.nextPendingConnection().deleteLater()
        self.summoned.emit()

    def stop_answering(self) -> None:
        """A launch during a slow quit then waits for the lock, and opens a window of its own."""
        self._server.close()

    def release(self) -> None:
        self._held.close()
