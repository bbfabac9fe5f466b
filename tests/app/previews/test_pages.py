import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import lxml.html

from cutaway.previews import pages


def get(address, path=None):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc, timeout=10)
    connection.request("GET", path or parts.path)
    response = connection.getresponse()
    return response.status, response.headers, response.read().decode()


def wait_for_servers():
    for thread in threading.enumerate():
        if thread.name == "cutaway-page":
            thread.join(10)


def test_a_page_is_served_once_in_a_sandbox_at_its_secret_path():
    page = '"></iframe><script>é = 1</script>'
    address = pages.serve(page)
    assert address.startswith("http://127.0.0.1:") and get(address, "/")[0] == 404
    _, headers, body = get(address)
    [frame] = lxml.html.fromstring(body).body
    assert frame.get("srcdoc").endswith(page)
    assert set(frame.get("sandbox").split()) == {"allow-scripts", "allow-modals", "allow-forms"}
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["form-action"] == "'none'"
    allowed = {"'none'", "'unsafe-inline'", "'unsafe-eval'", "'block'", "data:", "blob:", "about:"}
    assert set(" ".join(policy.values()).split()) <= allowed and headers["Cache-Control"] == "no-store"
    wait_for_servers()
    assert "cutaway-page" not in [thread.name for thread in threading.enumerate()]


def test_a_page_that_nobody_takes_is_dropped(monkeypatch):
    monkeypatch.setattr(pages, "WAIT_SECONDS", 0)
    pages.serve("<p>")
    wait_for_servers()
    assert "cutaway-page" not in [thread.name for thread in threading.enumerate()]
