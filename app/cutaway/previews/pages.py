"""An HTML block, handed to the browser from memory, once, under a policy that blocks the network."""

import secrets
import threading
import time
from html import escape
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

WAIT_SECONDS = 60  # for a browser that has yet to start
# The frame inherits this. A page may always navigate itself, but a frame only where its parent's policy allows.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:; "
    "media-src data: blob:; font-src data:; form-action 'none'; base-uri about:; frame-ancestors 'none'; webrtc 'block'"
)
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": _POLICY,
    "Connection-Allowlist": "(); webrtc=block",  # for the connections that the policy does not cover
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}
# The base keeps links within the page working. A sandbox has no storage, so the page gets one that is forgotten.
_PRELUDE = """<base href="about:srcdoc"><script>
delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection;
for (const name of ["localStorage", "sessionStorage"]) {
  const items = new Map();
  Object.defineProperty(window, name, {value: {
    getItem: key => items.get(String(key)) ?? null,
    setItem: (key, value) => void items.set(String(key), String(value)),
    removeItem: key => void items.delete(String(key)),
    clear: () => items.clear(),
    key: place => [...items.keys()][place] ?? null,
    get length() { return items.size; },
  }});
}
</script>"""
# Its title is all that the browser's history gets. Forms are allowed so that their scripts run; none can be sent.
_FRAME = """<!doctype html><title>Cutaway preview</title>
<body style="margin: 0"><iframe sandbox="allow-scripts allow-modals allow-forms" title="The page" onload="this.focus()"
style="position: fixed; width: 100%; height: 100%; border: 0" srcdoc="{}"></iframe>"""


class _PageServer(ThreadingTCPServer):
    """Holds the page until it is taken."""

    daemon_threads = True  # browsers open spare connections, and say nothing on them
    timeout = 0.1

    def __init__(self, page: bytes) -> None:
        super().__init__(("127.0.0.1", 0), _PageHandler)
        self.path = f"/{secrets.token_urlsafe(24)}"
        self.unserved = {self.path: page}

    def serve_once(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        with self:
            while self.unserved and time.monotonic() < deadline:
                self.handle_request()
            self.unserved.clear()

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no news."""


class _PageHandler(BaseHTTPRequestHandler):
    """Answers only at the secret path."""

    server: _PageServer
    timeout = 10

    def do_GET(self) -> None:
        if (page := self.server.unserved.pop(self.path, None)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        for name, value in (_HEADERS | {"Content-Length": str(len(page))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *_: object) -> None:
        """The path is a secret."""


def serve(html: str) -> str:
    """The address at which it can be had."""
    server = _PageServer(_FRAME.format(escape(_PRELUDE + html)).encode(errors="replace"))
    threading.Thread(target=server.serve_once, name="cutaway-page", daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}{server.path}"
