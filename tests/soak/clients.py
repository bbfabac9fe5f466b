import threading

import psutil

from crowd import crowd, served
from support import SMOL


def test_sixteen_clients_for_five_minutes():
    sizes, done = [], threading.Event()
    with served("--model", SMOL) as (url, process):

        def watch():
            while not done.wait(5):
                sizes.append(psutil.Process(process.pid).memory_info().rss / 1e6)

        threading.Thread(target=watch, daemon=True).start()
        outcomes = crowd(url, 300)
        done.set()
    fifth = len(sizes) // 5
    early, late = max(sizes[fifth : 2 * fifth]), max(sizes[-fifth:])
    print(f"\n{dict(outcomes)}; at most {early:.0f} MB in the second fifth of the run, {late:.0f} MB in the last")
    assert outcomes["answered"] > 50 and outcomes["hung up"] > 10 and late < early * 1.05
