"""Starting and stopping the local API. Importing this module does not import FastAPI."""

import errno
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterable, Sequence

from ..errors import AppError
from ..settings import check_origin
from ..storage import paths
from ..storage.lock import vault
from .host import Access, Host

ADDRESS = "127.0.0.1"


def api_key(*, renew: bool = False) -> str:
    """CUTAWAY_API_KEY, or else one that is made once and kept."""
    if key := os.environ.get("CUTAWAY_API_KEY", "").strip():
        return key
    file = paths.prepare(paths.data_dir() / "api-key")
    if renew or not vault.read(file).decode(errors="replace").strip(
        "\ufffd \t\r\n"
    ):  # a damaged one could be guessed
        vault.write(file, f"cw-{secrets.token_urlsafe(24)}")
    return vault.read(file).decode("utf-8-sig", "replace").strip()


class ApiServer:
    """Owns the port, and the thread that answers on it."""

    def __init__(
        self, port: int, allowed_origins: Iterable[str] = (), *, hosts: Sequence[str] = (), needs_key: bool = True
    ) -> None:
        """Takes the port at once, so that a busy one is known before any model loads. 0 is any free port."""
        self._access = Access(list(map(check_origin, allowed_origins)), hosts, needs_key)
        self.key = api_key()
        try:
            self._socket = socket.create_server((ADDRESS, port))
        except (OSError, OverflowError) as error:
            cause = "is in use" if getattr(error, "errno", 0) == errno.EADDRINUSE else "cannot be used"
            raise AppError(f"Port {port} {cause}. Choose another.") from None
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://{ADDRESS}:{self.port}/v1"
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, host: Host) -> None:
        self._thread = threading.Thread(target=self._run, args=(host,), name="cutaway-api", daemon=True)
        self._thread.start()

    def _run(self, host: Host) -> None:
        import asyncio

        import uvicorn

        from . import routes
        from .auth import guarded
        from .job_bridge import JobBridge

        # uvicorn's tracebacks can quote a request, and asyncio warns of each client that hangs up.
        for name in ("uvicorn", "asyncio"):
            logging.getLogger(name).addHandler(logging.NullHandler())
        bridge = JobBridge()
        app = guarded(routes.build(host, bridge), self.key, self.port, self._access)
        config = uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)

        async def serve() -> None:
            serving = asyncio.create_task(server.serve([self._socket]))
            while not (serving.done() or self._closing.is_set()):
                await asyncio.wait([serving], timeout=0.1)
            bridge.close()
            server.should_exit = True
            await serving

        asyncio.run(serve())

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._socket.close()
