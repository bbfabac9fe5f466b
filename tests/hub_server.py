"""A loopback stand-in for the Hub, which the real client talks to."""

import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_json(self, value):
        body = json.dumps(value).encode()
        self.reply(200, body)
        self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server, urlparse(self.path)
        hub.requests.append(url.path)
        if url.path == "/api/models":
            words = parse_qs(url.query)["search"][0].lower()
            return self.send_json([{"id": name, "downloads": 7} for name in hub.repos if words in name.lower()])
        listing = re.fullmatch(r"/api/models/([^/]+/[^/]+)(/revision/\w+)?", url.path)
        repo, name = (listing[1], None) if listing else re.fullmatch(r"/(.+)/resolve/\w+/(.+)", url.path).groups()
        if repo not in hub.repos:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if listing:
            siblings = [
                {"rfilename": name, "size": len(data)}
                | {"lfs": {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "pointerSize": 1}}
                for name, data in hub.repos[repo].items()
            ]
            siblings = siblings if hub.gives_sizes else [{"rfilename": name} for name in hub.repos[repo]]
            return self.send_json({"id": repo, "sha": "a" * 40, "siblings": siblings})
        if repo in hub.gated and self.headers.get("Authorization") != "Bearer hf_good":
            return self.reply(403, b"", {"X-Error-Code": "GatedRepo"})
        return self.send_file(hub.repos[repo][name], name.endswith(".safetensors"))

    def send_file(self, data, weights):
        hub = self.server
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        if start and start >= len(data):
            self.reply(416, b"")
            return
        self.reply(206 if start else 200, data[start:])
        end = int(len(data) * hub.share) if weights else len(data)
        if weights and hub.drops_after:
            end = min(start + hub.drops_after, end)
        self.wfile.write((data[::-1] if weights and hub.corrupt else data)[start:end])
        self.wfile.flush()
        hub.weight_bytes_sent += (end - start) * weights
        deadline = time.monotonic() + 20
        while weights and hub.stall and time.monotonic() < deadline:
            time.sleep(0.02)


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.gated, self.requests = {}, set(), []
        self.share, self.stall, self.corrupt, self.weight_bytes_sent = 1.0, False, False, 0
        self.gives_sizes = True
        self.drops_after = 0  # bytes
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def publish(self, name, folder):
        self.repos[name] = {path.name: path.read_bytes() for path in folder.iterdir()}
        return self.repos[name]
