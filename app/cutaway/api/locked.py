"""What answers at the local API's port while the window is locked."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_MOST_READ = 64 * 2**20
_MESSAGE = "Cutaway is locked. Unlock its window, and try again."
# OpenAI's clients and Anthropic's both find their message in this.
_BODY = json.dumps({"type": "error", "error": {"type": "permission_error", "code": "locked", "message": _MESSAGE}})


class _LockedAnswer(BaseHTTPRequestHandler):
    """To any request."""

    timeout = 5

    def _refuse(self) -> None:
        with suppress(ValueError, OSError):  # a client that is cut off in mid-request would not read the answer
            self.rfile.read(min(max(int(self.headers.get("Content-Length", 0)), 0), _MOST_READ))
        self.send_response(423)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(_BODY)))
        self.end_headers()
        self.wfile.write(_BODY.encode())

    do_GET = do_POST = do_DELETE = _refuse

    def log_message(self, format: str, *values: object) -> None:
        """Nothing is logged."""


class LockedApi(ThreadingHTTPServer):
    """It holds the port until it is closed."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _LockedAnswer)
        threading.Thread(target=self.serve_forever, args=(0.05,), name="cutaway-locked-api", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
