"""The MCP servers as the window manages them: saving their list, connecting, and signing in and out."""

from collections.abc import Callable, Iterator

from PySide6.QtCore import QObject, QUrl, Signal
from PySide6.QtGui import QDesktopServices

from ...answering.services import Services
from ...errors import explain
from ...tools import mcp_config
from ...waiting import Cancel
from .notices import Notice, Notices
from .worker import Follower


class McpState(QObject):
    """Owns what is being done to each server."""

    changed = Signal()
    _browser_asked = Signal(str)  # from the thread that signs in

    def __init__(self, parent: QObject, services: Services, notices: Notices) -> None:
        super().__init__(parent)
        self.toolbox = services.toolbox
        self.closing = services.closing
        self._preferences = services.preferences
        self._notices = notices
        self.is_connecting = False
        self.signing_in: dict[str, Cancel] = {}  # by server
        self.problem = ""  # of the latest sign-in
        self._browser_asked.connect(self._open_browser)

    def _open_browser(self, address: str) -> None:
        QDesktopServices.openUrl(QUrl(address))

    def _then_connect(
        self, work: Callable[[], object], then: Callable[[Exception | None], object] = lambda _: None
    ) -> None:
        def steps() -> Iterator[str]:
            work()
            yield from self.toolbox.start(self.closing, retry=True)

        def ended(error: Exception | None) -> None:
            self.is_connecting = False
            self.problem = explain(error) if error and not isinstance(error, InterruptedError) else ""
            then(error)
            self.changed.emit()

        self.is_connecting = True
        self.problem = ""
        Follower(self, steps(), on_end=ended)
        self.changed.emit()

    def connect_all(self) -> None:
        self._then_connect(lambda: None)

    def save(self, text: str) -> None:
        """The whole of mcp.json. Raises AppError if it is no list of servers. A removed server is signed out of."""
        from ...tools import mcp_sign_in  # it brings in asyncio, which a launch can do without

        listed = {str(entry.get("url")) for entry in mcp_config.entries(text).values() if isinstance(entry, dict)}
        before, _ = mcp_config.parse(mcp_config.read())
        configs, _ = mcp_config.parse(text)
        mcp_config.write(text)
        # Or another program that took a server's name would inherit its permissions.
        same = {
            name for name, config in configs.items() if name in before and config.program == before[name].program
        }
        allowed = self._preferences.allowed_tools
        self._preferences.allowed_tools = tuple(name for name in allowed if name.rpartition("/")[0] in same)

        def sign_out_of_the_rest() -> None:
            for url in set(mcp_sign_in.addresses()) - listed:
                mcp_sign_in.sign_out(url, self.closing)

        self._then_connect(sign_out_of_the_rest)

    def offer_sign_in(self, server: str, text: str, chat: str) -> None:
        self._notices.tell(Notice(text, ("Sign In", lambda: self.sign_in(server)), is_error=False, chat=chat))

    def sign_in(self, name: str) -> None:
        from ...tools import mcp_sign_in

        if (server := self.toolbox.servers.get(name)) is None or name in self.signing_in:
            return
        cancel = self.signing_in[name] = self.closing.child()
        waiting = Notice(f"Sign in to “{name}” in your browser.", ("Cancel", cancel.stop), is_error=False)
        self._notices.tell(waiting)

        def ended(error: Exception | None) -> None:
            del self.signing_in[name]
            self._notices.withdraw(waiting)
            self._notices.warn(self.problem)
            if not error:
                self._notices.tell(Notice(f"You are signed in to “{name}”.", is_error=False, seconds=6))

        self._then_connect(lambda: mcp_sign_in.sign_in(server.config.url, self._browser_asked.emit, cancel), ended)

    def sign_out(self, name: str) -> None:
        from ...tools import mcp_sign_in

        url = self.toolbox.servers[name].config.url
        self.toolbox.retire(name)
        self._then_connect(lambda: mcp_sign_in.sign_out(url, self.closing))
