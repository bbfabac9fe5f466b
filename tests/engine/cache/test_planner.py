"""What a long history costs before its first token."""

import sys

from support import on_engine, request


def test_a_cold_chat_is_planned_in_time_that_grows_with_its_length(start, tiny_model):
    """Counted in calls, since a clock would measure the machine."""
    engine = start(tiny_model(), window=256)

    def cost(messages):
        calls = 0

        def count(*_):
            nonlocal calls
            calls += 1

        history = request(
            *(f"message {number}" for number in range(messages + 1)), chat=str(messages), max_tokens=1
        )
        on_engine(engine, lambda _: sys.setprofile(count))
        engine.generate(history).result()
        on_engine(engine, lambda _: sys.setprofile(None))
        return calls

    assert cost(8000) < 5 * cost(2000)
