"""One window for each data folder: a second launch raises the first."""

import hashlib
import time
from contextlib import ExitStack

from PySide6.QtCore import QObject, Signal, SignalInstance
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from ..errors import AppError
from ..storage import paths
from ..storage.ownership import owning

_PATIENCE_SECONDS = 20


_QUICK = "-quick"  # ends the name of the socket that asks for a quick question


def _socket_name() -> str:
    """Not in the data folder: a socket's path may be only about 100 bytes long."""
    return "cutaway-" + hashlib.sha256(bytes(paths.data_dir().resolve())).hexdigest()[:16]


def _knock(name: str) -> bool:
    socket = QLocalSocket()
    socket.connectToServer(name)
    return socket.waitForConnected(200)


def ask_for_quick_question() -> bool:
    """False if no window is there to hear it."""
    return _knock(_socket_name() + _QUICK)


class Instance(QObject):
    """Holds the data folder, and listens for later launches and for `cutaway quick`."""

    summoned = Signal()
    asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._name = _socket_name()
        self._held = ExitStack()

    def _take_folder(self) -> bool:
        try:
            return self._held.enter_context(owning())
        except OSError:
            return True  # the window explains a folder that cannot be written

    def claim(self) -> bool:
        """False if another window has the folder, and has been asked to come forward."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._take_folder():
            if _knock(self._name):
                return False
            if time.monotonic() > deadline:
                raise AppError("Another Cutaway is using these chats, and does not answer. Quit it and try again.")
            time.sleep(0.1)
        self._listen(self._name, self.summoned)
        self._listen(self._name + _QUICK, self.asked)
        return True

    def _listen(self, name: str, signal: SignalInstance) -> None:
        server = QLocalServer(self)
        server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)

        def answer() -> None:
            while server.hasPendingConnections():
                server.nextPendingConnection().deleteLater()
            signal.emit()

        server.newConnection.connect(answer)
        QLocalServer.removeServer(name)
        server.listen(name)

    def stop_answering(self) -> None:
        """A launch during a slow quit then waits for the lock, and opens a window of its own."""
        for server in self.findChildren(QLocalServer):
            server.close()

    def release(self) -> None:
        self._held.close()
