from cutaway.storage import network_log
from cutaway_engine import connect
from loopback import answering


def test_the_log_rotates_and_keeps_the_latest(home, monkeypatch):
    monkeypatch.setattr(network_log, "ROTATE_AT_BYTES", 500)
    network_log.start(lambda: False)
    with answering(b"") as server, connect(server.url) as client:
        for number in range(40):
            client.get(f"{server.url}/{number}")
    listed = [int(entry.url.rpartition("/")[2]) for entry in network_log.entries()]
    assert listed == list(range(listed[0], 40))
    assert 5 <= len(listed) <= 14
