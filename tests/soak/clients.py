import threading
from statistics import median

import psutil

from crowd import crowd, serving
from support import on_engine


def test_sixteen_clients_for_five_minutes(smol):
    """The budget is cut to half of what sixteen replies need, so that some must wait or be preempted."""
    budget = 8 * smol.info.cache_size.at(256)
    usual = on_engine(smol, lambda resident: resident.admission.budget_bytes)
    caches, sizes, done = [], [], threading.Event()

    def watch():
        while not done.wait(0.2):
            caches.append(sum(holder.nbytes for holder in smol.memory().result().holders))
            sizes.append(psutil.Process().memory_info().rss / 1e6)

    on_engine(smol, lambda resident: setattr(resident.admission, "budget_bytes", budget))
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with serving(smol) as client:
            outcomes = crowd(client.server.url, 300, key=client.api_key)
    finally:
        done.set()
        watcher.join()
        on_engine(smol, lambda resident: setattr(resident.admission, "budget_bytes", usual))
    fifth = len(sizes) // 5
    early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
    print(
        f"\n{dict(outcomes)}; caches held at most {max(caches) / 1e6:.0f} MB of a budget of {budget / 1e6:.0f} MB"
    )
    print(f"The process held {early:.0f} MB in the second fifth of the run, and {late:.0f} MB in the last")
    assert outcomes["answered"] > 50 and outcomes["hung up"] > 10
    assert not outcomes["differed"] or smol.info.device != "cpu"  # a GPU rounds a batch in its own way
    assert budget / 2 < max(caches) <= budget and late < early * 1.05
