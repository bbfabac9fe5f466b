import threading
from itertools import count

import pytest

from cutaway.waiting import Cancel, in_order


def test_results_keep_their_order_and_a_slow_item_holds_up_no_work():
    last_began = threading.Event()

    def work(item, _):
        if item == 5:
            last_began.set()
        assert item or last_began.wait(10)
        return item * 2

    assert list(in_order(work, range(6), 3)) == [0, 2, 4, 6, 8, 10]


def test_an_error_comes_in_its_place_and_stops_the_rest_of_an_endless_input():
    begun, stopped = [], []
    all_busy = threading.Barrier(3)

    def work(item, cancel):
        begun.append(item)
        if 1 <= item <= 3:
            all_busy.wait(10)
        if item == 1:
            raise ValueError
        try:
            cancel.check(10 if item else 0)
        except InterruptedError:
            stopped.append(item)

    items = count()
    outer = Cancel()
    results = in_order(work, items, 3, outer)
    next(results)
    with pytest.raises(ValueError):
        next(results)
    assert sorted(stopped) == sorted(begun)[2:] and max(begun) <= 4 and next(items) <= 10
    assert not outer.stopped
