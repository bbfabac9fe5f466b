import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import loopback
from cutaway.errors import AppError
from cutaway.tools.pages import Known, page_reader
from cutaway.waiting import NEVER
from cutaway_engine import NetworkError, watch_network


def read(address, **known):
    return page_reader(lambda: Known(**known)).run({"address": address}, NEVER)


@pytest.fixture
def site():
    with loopback.answering(b"<p>Opens at 7<p hidden>Noon") as server:
        yield server


def test_a_page_that_the_person_named_goes_through_the_readers(site):
    [source] = read(f"{site.url}/times", typed=[f"See {site.url}/times."])
    assert (source.text, source.name) == ("Opens at 7", site.url.removeprefix("http://"))


def test_an_address_that_the_model_made_up_is_not_fetched(site):
    with pytest.raises(AppError, match="Only an address"):
        read(f"{site.url}/times?secret=1", typed=[f"{site.url}/times"])
    assert not site.asked


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_a_search_cannot_lead_to_this_machine(site, host):
    address = f"http://{host}:{site.server_port}/"
    with pytest.raises(NetworkError, match="private network"):
        read(address, found=[address])
    assert not site.asked


def test_nor_can_a_redirect(site):
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", site.url)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.handle_request).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        with pytest.raises(NetworkError, match="private network"):
            read(address, typed=[address])
    assert not site.asked


def test_offline_nothing_is_read(site):
    watch_network(lambda method, url: False)
    with pytest.raises(NetworkError, match="offline"):
        read(site.url, typed=[site.url])
