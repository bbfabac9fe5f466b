import pytest

from cutaway_engine.generation.pace import Pace


def test_the_time_left_allows_for_later_tokens_costing_more():
    def seconds(start, end):
        return sum(0.004 + place * 2e-6 for place in range(start, end))

    pace = Pace(seconds_per_token=1)
    for start in range(0, 640, 64):
        pace.note(start, 64, seconds(start, start + 64))
    assert pace.seconds_for(640, 4000) == pytest.approx(seconds(640, 4000), rel=0.01)
